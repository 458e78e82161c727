// jdk_replay SCENARIOS [threads-first] < TRANSCRIPT
//
// Succeeds if the transcript has that many scenarios, and our pool agrees with it at every step.
// With threads-first the pool follows an admission rule that is not Java's, and must be caught.
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "tests/jdk/player.h"

int main(int argc, char** argv) {
  using threadmill::Growth;
  const std::vector<std::string> arguments(argv, argv + argc);
  threadmill::test::Player player(arguments.back() == "threads-first" ? Growth::kThreadsFirst
                                                                      : Growth::kQueueFirst);
  int scenarios = 0;
  int steps = 0;
  std::string agreed;
  for (std::string line; std::getline(std::cin, line); ++steps) {
    if (line.starts_with("create ")) {
      ++scenarios;
      agreed.clear();
    }
    const std::string step = line.substr(0, line.find(" -> "));
    const std::string ours = step + " -> " + player.Play(step);
    if (ours != line) {
      std::cerr << agreed << "The pools differ.\n JDK: " << line << "\nours: " << ours << '\n';
      std::_Exit(1);  // The pool's destructor would wait for the tasks that are held.
    }
    agreed += line + '\n';
  }
  std::cout << "The pools agree in " << scenarios << " scenarios, " << steps << " steps.\n";
  return scenarios == std::stoi(arguments.at(1)) ? 0 : 1;
}
