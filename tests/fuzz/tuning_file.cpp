// A tuning file: read, recalled from, added to and read again.
#include "tuning/tuning_file.hpp"

#include "fuzz/target.hpp"

namespace tutti::fuzz {
namespace {

void fuzz_tuning_file(std::string_view bytes) {
  const std::string path = "tuning.json";
  write_file(path, bytes);
  std::optional<LessonSet> stored;
  if (!accepts([&] { stored = read_tuning_file(path); })) return;
  require(stored.has_value(), "a file that is there is read");

  const Platform here{"Some CPU", "tcp", 8, 2, 1, 1.25e9};
  for (const Lesson& lesson : stored->find(here).lessons)
    require(accepts([&] { choice_in(lesson); }), "a lesson that was read gives a choice");
  const Lesson learnt{Operation::allreduce, {}, MiB, "allreduce=ring slice_size=4096", 0.001, 10};
  stored->add(here, {learnt});
  if (!accepts([&] { add_to_tuning_file(path, *stored); })) return;
  require(accepts([&] { stored = read_tuning_file(path); }), "a file that tutti has saved can be read");
  require(stored->find(here).exact, "what was saved is there");
}

Seeds tuning_file_seeds() {
  const std::string start = R"({"format": "tutti tuning", "version": 1, "venues": [)";
  const std::string platform =
      R"({"hardware": "Some CPU", "transport": "tcp", "hosts": 8, "ranks_per_host": 2,
    "racks": 1, "bandwidth": 1.25e9, "lessons": [{"operation": "allreduce", "arithmetic": "plain", "bytes": 1048576,
    "settings": "allreduce=topo allreduce_scale_out=ring slice_size=256K arrangement=fitted", "seconds": 0.0016,
    "calls": 120}]})";
  return {"",
          start + "]}",
          start + platform + "]}",
          start + platform + "," + platform + "]}",
          "\xef\xbb\xbf// note\r\n" + start + platform + "]}",
          std::string(100, '[')};
}

const Target tuning_file_target("tuning_file", fuzz_tuning_file, tuning_file_seeds);

}  // namespace
}  // namespace tutti::fuzz
