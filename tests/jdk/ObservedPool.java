import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.RejectedExecutionHandler;
import java.util.concurrent.RunnableFuture;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;

/** The JDK's pool, with a record of its jobs and threads, and a way to tell that it is at rest. */
final class ObservedPool extends ThreadPoolExecutor {
  static final long BRIEF_NANOS = 1;
  static final long LONG_NANOS = TimeUnit.HOURS.toNanos(1);
  private static final Map<Runnable, Job> FUTURES = new ConcurrentHashMap<>();
  private static final String[] RUN_STATES = {
    "running", "shutdown", "stop", "tidying", "terminated"
  };

  final List<Job> jobs = new ArrayList<>();
  private final List<Thread> threads = new CopyOnWriteArrayList<>();
  private int rejected;

  ObservedPool(int core, int max, BlockingQueue<Runnable> queue) {
    super(core, max, LONG_NANOS, TimeUnit.NANOSECONDS, queue);
    setPolicy(new AbortPolicy());
    setThreadFactory(
        body -> {
          Thread thread = new Thread(body);
          thread.setDaemon(true);
          thread.setUncaughtExceptionHandler((where, thrown) -> {});
          threads.add(thread);
          return thread;
        });
  }

  /** The job behind an entry of the queue. */
  static Job jobOf(Runnable entry) {
    return entry instanceof Job job ? job : FUTURES.get(entry);
  }

  @Override
  protected <T> RunnableFuture<T> newTaskFor(Runnable job, T value) {
    RunnableFuture<T> future = super.newTaskFor(job, value);
    FUTURES.put(future, (Job) job);
    return future;
  }

  /** Installs one of the JDK's policies, and records what it does. */
  void setPolicy(RejectedExecutionHandler policy) {
    setRejectedExecutionHandler(
        (entry, pool) -> {
          rejected++;
          Job newcomer = jobOf(entry);
          Runnable head = getQueue().peek();
          newcomer.fate = Job.NEVER_RAN;
          policy.rejectedExecution(entry, pool);
          if (head != null && !getQueue().contains(head)) {
            jobOf(head).fate = Job.NEVER_RAN;
          }
          if (getQueue().contains(entry)) {
            newcomer.fate = Job.WAITING;
          }
          // A documented difference: here three of the JDK's policies say nothing.
          if (isShutdown()) {
            throw new RejectedExecutionException();
          }
        });
  }

  /** Waits until nothing more will happen by itself, and describes the pool. */
  String describeAtRest() throws ReflectiveOperationException {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(30);
    // Twice, since a thread may have disturbed one that the first pass had already looked at.
    for (String last = null; System.nanoTime() < deadline; ) {
      String now = seemsAtRest() ? describe() : null;
      if (now == null) {
        LockSupport.parkNanos(20_000);
      } else if (now.equals(last)) {
        return now;
      }
      last = now;
    }
    for (Thread thread : threads) {
      System.err.println(thread.getState() + " on " + LockSupport.getBlocker(thread));
    }
    throw new IllegalStateException("the JDK's pool did not come to rest: " + describe());
  }

  private boolean seemsAtRest() {
    String fates = fates();
    long waiting = fates.chars().filter(fate -> fate == Job.WAITING).count();
    if (waiting != getQueue().size() || fates.indexOf(Job.RELEASED) >= 0) {
      return false;
    }
    for (Thread thread : threads) {
      boolean held = jobs.stream().anyMatch(job -> job.fate == Job.RUNNING && job.thread == thread);
      if (thread.isAlive() && !held && (waiting > 0 || !waitsForWork(thread))) {
        return false;
      }
    }
    return fates.equals(fates());
  }

  /** The order of these readings matters: a thread that was interrupted still seems to wait. */
  private boolean waitsForWork(Thread thread) {
    if (thread.isInterrupted()) {
      return false;
    }
    Thread.State state = thread.getState();
    Object blocker = LockSupport.getBlocker(thread);
    boolean patient = getKeepAliveTime(TimeUnit.NANOSECONDS) == LONG_NANOS;
    return (state == Thread.State.WAITING || (state == Thread.State.TIMED_WAITING && patient))
        && blocker != null
        && (blocker instanceof Condition || blocker.getClass().getName().contains("Transfer"));
  }

  private String fates() {
    return jobs.stream().map(job -> String.valueOf(job.fate)).collect(Collectors.joining());
  }

  private String describe() throws ReflectiveOperationException {
    // No public method tells SHUTDOWN from STOP. The state is in the top three bits, from -1.
    Field control = ThreadPoolExecutor.class.getDeclaredField("ctl");
    control.setAccessible(true);
    return RUN_STATES[(((AtomicInteger) control.get(this)).get() >> 29) + 1]
        + " size=" + getPoolSize()
        + " largest=" + getLargestPoolSize()
        + " active=" + getActiveCount()
        + " queued=" + getQueue().size()
        + " completed=" + getCompletedTaskCount()
        + " tasks=" + getTaskCount()
        + " rejected=" + rejected
        + " fates=" + fates();
  }

  int rejectedCount() {
    return rejected;
  }
}
