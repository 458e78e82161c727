import java.util.concurrent.Semaphore;

/** A task that holds its thread until the scenario releases it. */
final class Job implements Runnable {
  /** The letters that a transcript uses; see README.md. */
  static final char WAITING = 'w';
  static final char RUNNING = 'r';
  static final char RELEASED = '.';
  static final char DONE = 'd';
  static final char INTERRUPTED = 'i';
  static final char CALLER_RAN = 'c';
  static final char NEVER_RAN = 'x';

  final int id;
  final int priority;
  /** How it was submitted: "execute", "offer" or "submit". */
  String verb;
  volatile char fate = WAITING;
  volatile Thread thread;

  private final Thread submitter = Thread.currentThread();
  private final Semaphore release = new Semaphore(0);
  private boolean throwing;

  Job(int id, int priority) {
    this.id = id;
    this.priority = priority;
  }

  void release(boolean byThrowing) {
    throwing = byThrowing;
    fate = RELEASED;
    release.release();
  }

  @Override
  public void run() {
    thread = Thread.currentThread();
    if (thread == submitter) {
      fate = CALLER_RAN;
      return;
    }
    fate = RUNNING;
    release.acquireUninterruptibly();
    fate = thread.isInterrupted() ? INTERRUPTED : DONE;
    if (throwing) {
      throw new IllegalStateException("as the scenario asked");
    }
  }
}
