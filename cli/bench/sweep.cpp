#include "bench/sweep.hpp"

#include <algorithm>
#include <iostream>

#include "base/file.hpp"
#include "base/text.hpp"
#include "bench/plot.hpp"
#include "bench/progress.hpp"
#include "topology/cores.hpp"

namespace tutti::cli {
namespace {

std::vector<std::uint64_t> distinct_sizes(const Sweep& sweep, int ranks) {
  std::vector<std::uint64_t> sizes;
  for (const std::uint64_t size : sweep.sizes) {
    const std::uint64_t fitted = fitted_bytes(sweep.workload, size, ranks);
    if (std::ranges::count(sizes, fitted) == 0) sizes.push_back(fitted);
  }
  return sizes;
}

}  // namespace

void run_sweep(Communicator& world, const Sweep& sweep) {
  const bool reports = world.rank() == 0;
  const Conditions conditions{sweep.workload, world.size(), sweep.settings, core::hardware_name(),
                              tutti_version()};
  const auto report = make_report(sweep.format, conditions, std::cout);
  const bool plots = reports && !sweep.plot.empty();
  Curves curves;
  const std::vector<std::uint64_t> sizes = distinct_sizes(sweep, world.size());
  Workload workload = sweep.workload;
  std::size_t done = 0;
  const auto measure_next = [&](std::uint64_t bytes) {
    const ProgressLine progress(reports, done++, sizes.size() * sweep.algorithms.size(),
                                core::size_text(bytes) + " " + workload.algorithm);
    return measure(world, workload, bytes, sweep.effort);
  };
  // Algorithms take turns at each size, so that they meet much the same machine.
  for (const std::uint64_t bytes : sizes) {
    for (const std::string& algorithm : sweep.algorithms) {
      workload.algorithm = algorithm;
      const Measurement measurement = measure_next(bytes);
      if (reports) report->add(measurement);
      if (plots) curves.add(measurement.curve, measurement.bytes, measurement.median);
    }
  }
  if (reports) report->finish();
  if (!std::cout) throw std::runtime_error("cannot write the results");
  if (plots) core::replace_file(sweep.plot, draw_plot(curves, title_of(conditions)));
}

}  // namespace tutti::cli
