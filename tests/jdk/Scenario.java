import java.util.Comparator;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingDeque;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.PriorityBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** Plays seeded random steps on the JDK's pool, and prints a transcript (see README.md). */
final class Scenario {
  private static final int STEPS = 40;

  /** Java's usual way to a LIFO pool. */
  private static final class Stack extends LinkedBlockingDeque<Runnable> {
    private static final long serialVersionUID = 1;

    Stack(int capacity) {
      super(capacity);
    }

    @Override
    public boolean offer(Runnable entry) {
      return offerFirst(entry);
    }
  }

  private record Queue(String order, int capacity, BlockingQueue<Runnable> entries) {}

  private final StringBuilder transcript = new StringBuilder();
  private final SplittableRandom random;
  private final Queue queue;
  private final ObservedPool pool;

  /** The arguments are the first seed and the number of scenarios. */
  public static void main(String[] arguments) throws ReflectiveOperationException {
    int first = Integer.parseInt(arguments[0]);
    for (int seed = first; seed < first + Integer.parseInt(arguments[1]); seed++) {
      System.out.print(new Scenario(seed).play());
    }
  }

  private Scenario(int seed) throws ReflectiveOperationException {
    random = new SplittableRandom(seed);
    queue = newQueue(seed % 7, 1 + random.nextInt(4));
    int core = random.nextInt(4);
    int max = Math.max(1, core + random.nextInt(3));
    pool = new ObservedPool(core, max, queue.entries);
    note("create " + seed + " " + queue.order + " " + queue.capacity + " " + core + " " + max, "");
    setPolicy(seed / 7 % 5);
  }

  /** Not LinkedTransferQueue: in JDK 17 an idle thread can spin in it and never rest. */
  private static Queue newQueue(int kind, int capacity) {
    Comparator<Job> urgency =
        Comparator.<Job>comparingInt(job -> -job.priority).thenComparingInt(job -> job.id);
    return switch (kind) {
      case 0 -> new Queue("fifo", 0, new SynchronousQueue<>());
      case 1 -> new Queue("fifo", capacity, new ArrayBlockingQueue<>(capacity));
      case 2 -> new Queue("fifo", capacity, new LinkedBlockingQueue<>(capacity));
      case 3 -> new Queue("fifo", -1, new LinkedBlockingQueue<>());
      case 4 -> new Queue("lifo", -1, new Stack(Integer.MAX_VALUE));
      case 5 -> new Queue("lifo", capacity, new Stack(capacity));
      default -> new Queue(
          "priority",
          -1,
          new PriorityBlockingQueue<>(1, Comparator.comparing(ObservedPool::jobOf, urgency)));
    };
  }

  private String play() throws ReflectiveOperationException {
    int submitting = 30 + random.nextInt(40); // Some pools are mostly full, and some mostly idle.
    for (int step = 0; step < STEPS; step++) {
      if (random.nextInt(100) < submitting) {
        submit();
      } else if (random.nextInt(5) >= 3 || !finishOne()) {
        disturb(/* mayShutDown= */ step > STEPS * 2 / 3);
      }
    }
    shutDown();
    while (finishOne()) {}
    return transcript.toString();
  }

  private void disturb(boolean mayShutDown) throws ReflectiveOperationException {
    switch (random.nextInt(mayShutDown ? 14 : 11)) {
      case 0, 1, 2 -> removeOne();
      case 3, 4, 5, 6 -> resize();
      case 7 -> note("prestart", pool.prestartCoreThread());
      case 8 -> {
        long nanos = random.nextInt(3) > 0 ? ObservedPool.BRIEF_NANOS : ObservedPool.LONG_NANOS;
        pool.setKeepAliveTime(nanos, TimeUnit.NANOSECONDS);
        note("keep-alive " + nanos, "");
      }
      case 9 -> {
        pool.allowCoreThreadTimeOut(!pool.allowsCoreThreadTimeOut());
        note("core-timeout " + (pool.allowsCoreThreadTimeOut() ? 1 : 0), "");
      }
      case 10 -> setPolicy(random.nextInt(5));
      default -> shutDown();
    }
  }

  private void submit() throws ReflectiveOperationException {
    Job job = new Job(pool.jobs.size(), random.nextInt(3));
    pool.jobs.add(job);
    job.verb = List.of("execute", "offer", "submit").get(random.nextInt(3));
    int rejected = pool.rejectedCount();
    String result = "ok";
    try {
      if (job.verb.equals("submit")) {
        pool.submit(job);
      } else {
        pool.execute(job);
      }
    } catch (RejectedExecutionException refusal) {
      result = pool.isShutdown() ? "shut-down" : "full";
    }
    if (job.verb.equals("offer") && pool.rejectedCount() > rejected) {
      job.verb = "execute"; // Offer would leave the policy to its caller.
    }
    note(job.verb + " " + job.id + " " + job.priority, result);
  }

  private boolean finishOne() throws ReflectiveOperationException {
    List<Job> running = pool.jobs.stream().filter(job -> job.fate == Job.RUNNING).toList();
    if (running.isEmpty()) {
      return false;
    }
    Job job = running.get(random.nextInt(running.size()));
    boolean throwing = random.nextInt(6) == 0;
    job.release(throwing);
    note((throwing ? "throw " : "finish ") + job.id, "");
    return true;
  }

  private void removeOne() throws ReflectiveOperationException {
    List<Runnable> entries = List.copyOf(queue.entries);
    Runnable entry;
    if (!entries.isEmpty() && random.nextInt(5) > 0) {
      entry = entries.get(random.nextInt(entries.size()));
    } else if (!pool.jobs.isEmpty()) {
      entry = pool.jobs.get(random.nextInt(pool.jobs.size())); // Most likely too late.
    } else {
      return;
    }
    Job job = ObservedPool.jobOf(entry);
    if (entry instanceof Future<?> future) {
      job.fate = Job.NEVER_RAN;
      boolean cancelled = future.cancel(false);
      pool.purge(); // A documented difference: only this frees the slot.
      note("cancel " + job.id, cancelled);
    } else if (job.verb.equals("offer")) {
      boolean removed = pool.remove(job);
      if (removed) {
        job.fate = Job.NEVER_RAN;
      }
      note("remove " + job.id, removed);
    }
  }

  private void resize() throws ReflectiveOperationException {
    int core = random.nextInt(5);
    int max = Math.max(1, core + random.nextInt(3));
    if (max >= pool.getCorePoolSize()) {
      pool.setMaximumPoolSize(max);
      pool.setCorePoolSize(core);
    } else {
      pool.setCorePoolSize(core);
      pool.setMaximumPoolSize(max);
    }
    note("resize " + core + " " + max, "");
  }

  private void setPolicy(int kind) throws ReflectiveOperationException {
    // Documented differences: the JDK's discard-oldest drops the head of a LIFO queue, which is its
    // newest task, and recurses without end on a hand-off, where ours discards the newcomer.
    int played = kind == 3 && queue.order.equals("lifo") ? 2 : kind;
    pool.setPolicy(
        switch (played == 3 && queue.capacity == 0 ? 2 : played) {
          case 0 -> new ThreadPoolExecutor.AbortPolicy();
          case 1 -> new ThreadPoolExecutor.CallerRunsPolicy();
          case 2 -> new ThreadPoolExecutor.DiscardPolicy();
          case 3 -> new ThreadPoolExecutor.DiscardOldestPolicy();
          default -> (entry, executor) -> {};
        });
    List<String> names = List.of("abort", "caller-runs", "discard", "discard-oldest", "custom");
    note("policy " + names.get(played), "");
  }

  private void shutDown() throws ReflectiveOperationException {
    if (random.nextBoolean()) {
      pool.shutdown();
      note("shutdown", "");
      return;
    }
    List<Job> returned = pool.shutdownNow().stream().map(ObservedPool::jobOf).toList();
    returned.forEach(job -> job.fate = Job.NEVER_RAN);
    note("shutdown-now", String.join(",", returned.stream().map(job -> "" + job.id).toList()));
  }

  private void note(String step, Object result) throws ReflectiveOperationException {
    transcript.append(step + " -> [" + result + "] " + pool.describeAtRest() + "\n");
  }
}
