#include "pools/threadmill.h"

#include "driver/driver.h"

int main(int argc, char** argv) {
  return threadmill::benchmarks::Drive<threadmill::benchmarks::ThreadmillPool>(argc, argv);
}
