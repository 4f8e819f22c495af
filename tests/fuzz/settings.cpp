// Settings as a program's text, as a call's, as a file, and as the value of each variable.
#include "settings/settings.hpp"

#include "fuzz/target.hpp"
#include "select/select.hpp"

namespace tutti::fuzz {
namespace {

/// Ranks compare the standard spellings, so reading one must not change it again.
void check_spellings(const Settings& settings) {
  for (std::size_t i = 0; i < all_settings().size(); ++i) {
    const std::string& text = settings.entries()[i].text;
    // An empty value gives the default, in the words of the table.
    if (text == all_settings()[i].standard || text.empty()) continue;
    Values values;
    require(all_settings()[i].read(values, text) == text, fmt::format("{} reads as itself", text));
  }
}

void fuzz_settings(std::string_view bytes) {
  static const Settings standard;
  const std::string text = without_slashes(bytes);
  Input input(text);
  const auto way = input.number();
  const auto load = [&] {
    if (way == 'c') return standard.with(input.take());
    if (way == 'f') {
      write_file("job.conf", input.take());
      return Settings::load("settings_file=job.conf");
    }
    const std::string_view defaults = way == 'd' ? input.line() : "";
    return Settings::load(input.take(), defaults);
  };
  const std::string name = way == 'e' ? "TUTTI_" + std::string(input.line()) : "";
  // NOLINTBEGIN(concurrency-mt-unsafe)
  if (way == 'e') setenv(name.c_str(), std::string(input.line()).c_str(), 1);
  accepts([&] {
    const Settings settings = load();
    check_spellings(settings);
    check_rules(settings, {});
  });
  if (way == 'e') unsetenv(name.c_str());
  // NOLINTEND(concurrency-mt-unsafe)
}

Seeds settings_seeds() {
  Seeds seeds{"ptimeout=1.5min slice_size = 64K, deterministic=true; host='a=b #c' port_range=4000-4010",
              "callreduce=ring:0-32K;direct:32769-max radix=3 tuner_budget=5% tuner_factor=1.5",
              "f\xef\xbb\xbf# job\r\nexport TUTTI_TIMEOUT=none\r\ntransport = \"shm,tcp\"\rbusy-wait=3us\n",
              "ptimeout=",
              "dlog_level=off\nrank=1 size=2 timeuot=1",
              "eSLICE_SIZE\n1.5 MiB\nslice_size=1K"};
  for (const Setting& setting : all_settings()) seeds.push_back("p" + setting.name + "=" + setting.standard);
  return seeds;
}

const Target settings_target("settings", fuzz_settings, settings_seeds);

}  // namespace
}  // namespace tutti::fuzz
