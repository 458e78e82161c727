import java.util.Arrays;
import java.util.Locale;
import java.util.Scanner;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Phaser;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntConsumer;

/** The measurements of driver/driver.h, with the same arguments and protocol. */
final class Driver {
  private Driver() {}

  public static void main(String[] args) throws InterruptedException {
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, thrown) -> {
          thrown.printStackTrace();
          Runtime.getRuntime().halt(1);
        });
    if (args.length != 4 || !args[0].matches("throughput|round-trip")) {
      throw new IllegalArgumentException(
          "arguments: throughput|round-trip PRODUCERS THREADS VARIANT");
    }
    int producers = Integer.parseInt(args[1]);
    int threads = Integer.parseInt(args[2]);
    ExecutorService pool = Pools.create(threads, args[3]);
    occupyEveryThread(pool, threads);
    System.out.println("{}");
    Scanner requests = new Scanner(System.in);
    while (requests.hasNextInt()) {
      int count = requests.nextInt();
      String figures =
          args[0].equals("throughput")
              ? throughput(pool, producers, count)
              : roundTrips(pool, producers, count);
      if (Tally.threadsSeen() != threads) {
        throw new IllegalStateException(
            "tasks ran on " + Tally.threadsSeen() + " threads, not " + threads);
      }
      System.out.println(figures);
    }
  }

  /** Starts the pool's threads and proves their number, with tasks that wait for each other. */
  private static void occupyEveryThread(ExecutorService pool, int threads) {
    for (int i = 0; i < threads; i++) {
      pool.execute(
          () -> {
            Tally.TINY_TASK.run();
            while (Tally.threadsSeen() < threads) {
              LockSupport.parkNanos(1_000_000);
            }
          });
    }
    Tally.awaitRuns(threads);
  }

  /** Calls the body on so many threads, released together. Returns when they were released. */
  private static long runTogether(int count, IntConsumer body) throws InterruptedException {
    CountDownLatch ready = new CountDownLatch(count);
    Phaser go = new Phaser(1);
    Thread[] threads = new Thread[count];
    for (int i = 0; i < count; i++) {
      int number = i;
      threads[i] =
          new Thread(
              () -> {
                ready.countDown();
                go.awaitAdvance(0);
                body.accept(number);
              });
      threads[i].start();
    }
    ready.await();
    long start = System.nanoTime();
    go.arrive();
    for (Thread thread : threads) {
      thread.join();
    }
    return start;
  }

  private static String throughput(ExecutorService pool, int producers, int count)
      throws InterruptedException {
    int each = count / producers;
    long start = runTogether(producers, number -> produce(pool, each));
    Tally.awaitRuns(each * producers);
    double seconds = secondsSince(start);
    return "{\"seconds\": " + seconds + ", \"tasks\": " + each * producers + "}";
  }

  private static void produce(ExecutorService pool, int count) {
    for (int n = 0; n < count; n++) {
      pool.execute(Tally.TINY_TASK);
    }
  }

  private static void call(ExecutorService pool, double[] trips, int first, int count) {
    try {
      for (int i = first; i < first + count; i++) {
        long sent = System.nanoTime();
        pool.submit(Tally.TINY_TASK).get();
        trips[i] = secondsSince(sent);
      }
    } catch (ExecutionException | InterruptedException thrown) {
      throw new IllegalStateException(thrown);
    }
  }

  private static String roundTrips(ExecutorService pool, int callers, int wanted)
      throws InterruptedException {
    int each = wanted / callers;
    int count = each * callers;
    double[] trips = new double[count];
    long start = runTogether(callers, number -> call(pool, trips, number * each, each));
    double seconds = secondsSince(start);
    Tally.awaitRuns(count);
    Arrays.sort(trips);
    return String.format(
        Locale.ROOT,
        "{\"seconds\": %e, \"tasks\": %d, \"median\": %e, \"p99\": %e}",
        seconds,
        count,
        trips[count / 2],
        trips[(int) (count * 99L / 100)]);
  }

  private static double secondsSince(long start) {
    return (System.nanoTime() - start) / 1e9;
  }
}
