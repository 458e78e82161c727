import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLongArray;

/** The JDK's pools, as the benchmarks configure them. */
final class Pools {
  /** Room for the largest round: MAX_COUNT in harness/rounds.py. */
  private static final int ARRAY_CAPACITY = 10_000_000;

  private Pools() {}

  static ExecutorService create(int threads, String variant) {
    return switch (variant) {
      case "array" -> fixed(threads, new ArrayBlockingQueue<>(ARRAY_CAPACITY));
      case "linked" -> fixed(threads, new LinkedBlockingQueue<>());
      case "fork-join" -> new ForkJoinPool(threads, ForkJoinThread::new, null, true);
      default -> throw new IllegalArgumentException("no such variant: " + variant);
    };
  }

  private static ExecutorService fixed(int threads, BlockingQueue<Runnable> queue) {
    return new ThreadPoolExecutor(threads, threads, 0, TimeUnit.SECONDS, queue, PoolThread::new);
  }

  private static final class PoolThread extends Thread implements Tally.Counted {
    private final AtomicLongArray counter = Tally.claimCounter();

    PoolThread(Runnable body) {
      super(body);
      setDaemon(true);
    }

    @Override
    public AtomicLongArray counter() {
      return counter;
    }
  }

  private static final class ForkJoinThread extends ForkJoinWorkerThread implements Tally.Counted {
    private final AtomicLongArray counter = Tally.claimCounter();

    ForkJoinThread(ForkJoinPool pool) {
      super(pool);
    }

    @Override
    public AtomicLongArray counter() {
      return counter;
    }
  }
}
