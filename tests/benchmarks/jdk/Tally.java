import java.util.Arrays;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;

/** The tiny task, and the count of how often it has run. It mirrors driver/tally.h. */
final class Tally {
  /** A pool thread. It carries its counter, because a ThreadLocal costs more than C++'s. */
  interface Counted {
    AtomicLongArray counter();
  }

  /** The element that counts. Those on either side of it are padding. */
  private static final int SLOT = 16;

  private static final long POLL_NANOS = TimeUnit.MICROSECONDS.toNanos(500);
  private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(60);
  private static final AtomicLongArray[] counters = new AtomicLongArray[256];
  private static final AtomicInteger claimed = new AtomicInteger();
  private static long expected = 0;

  /** Throws on any thread but a pool's. */
  static final Runnable TINY_TASK =
      () -> {
        AtomicLongArray counter = ((Counted) Thread.currentThread()).counter();
        counter.setOpaque(SLOT, counter.getPlain(SLOT) + 1);
      };

  static {
    Arrays.setAll(counters, i -> new AtomicLongArray(2 * SLOT + 1));
  }

  private Tally() {}

  static AtomicLongArray claimCounter() {
    return counters[claimed.getAndIncrement()];
  }

  /** Returns how many threads have ever run the task. */
  static int threadsSeen() {
    int seen = 0;
    for (int i = 0; i < claimed.get(); i++) {
      seen += counters[i].get(SLOT) > 0 ? 1 : 0;
    }
    return seen;
  }

  /** Returns once exactly {@code count} more tasks have run than earlier calls accounted for. */
  static void awaitRuns(long count) {
    expected += count;
    long start = System.nanoTime();
    while (runs() < expected && System.nanoTime() - start < PATIENCE_NANOS) {
      LockSupport.parkNanos(POLL_NANOS);
    }
    if (runs() != expected) {
      throw new IllegalStateException(runs() + " tasks ran, but " + expected + " were submitted");
    }
  }

  private static long runs() {
    long total = 0;
    for (int i = 0; i < claimed.get(); i++) {
      total += counters[i].get(SLOT);
    }
    return total;
  }
}
