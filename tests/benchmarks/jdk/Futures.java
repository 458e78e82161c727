import java.util.Scanner;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.function.IntSupplier;
import java.util.function.UnaryOperator;

/** The measurements of futures/driver.h, with the same arguments and protocol. */
final class Futures {
  private static final int WIDTH = 1000;

  private Futures() {}

  public static void main(String[] args) {
    ExecutorService pool = Pools.create(Integer.parseInt(args[2]), args[3]);
    IntSupplier method =
        switch (args[0]) {
          case "chain" -> () -> chain(last -> last.thenApply(value -> value + 1));
          case "chain-on-pool" ->
              () -> chain(last -> last.thenApplyAsync(value -> value + 1, pool));
          case "all" -> Futures::all;
          case "all-on-pool" -> () -> allOnPool(pool);
          default -> throw new IllegalArgumentException("no such measurement: " + args[0]);
        };
    System.out.println("{}");
    Scanner requests = new Scanner(System.in);
    while (requests.hasNextInt()) {
      int count = requests.nextInt();
      long start = System.nanoTime();
      int steps = 0;
      for (; steps < count; steps += WIDTH) {
        if (method.getAsInt() != WIDTH) {
          throw new IllegalStateException("a result was wrong");
        }
      }
      double seconds = (System.nanoTime() - start) / 1e9;
      System.out.println("{\"seconds\": " + seconds + ", \"tasks\": " + steps + "}");
    }
  }

  private static int chain(UnaryOperator<CompletableFuture<Integer>> addStage) {
    CompletableFuture<Integer> first = new CompletableFuture<>();
    CompletableFuture<Integer> last = first;
    for (int i = 0; i < WIDTH; i++) {
      last = addStage.apply(last);
    }
    first.complete(0);
    return last.join();
  }

  private static int all() {
    Promise[] promises = new Promise[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
      promises[i] = new Promise();
    }
    CompletableFuture<Void> all = CompletableFuture.allOf(promises);
    for (Promise promise : promises) {
      promise.complete(1);
    }
    return sum(all, promises);
  }

  private static int allOnPool(ExecutorService pool) {
    CompletableFuture<?>[] futures = new CompletableFuture<?>[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
      futures[i] = CompletableFuture.supplyAsync(() -> 1, pool);
    }
    return sum(CompletableFuture.allOf(futures), futures);
  }

  private static int sum(CompletableFuture<Void> all, CompletableFuture<?>[] futures) {
    all.join();
    int sum = 0;
    for (CompletableFuture<?> future : futures) {
      sum += (Integer) future.join();
    }
    return sum;
  }

  /** Java has no array of a generic type. */
  private static final class Promise extends CompletableFuture<Integer> {}
}
