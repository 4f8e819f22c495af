// The classic rules file: a stream of numbers, in which each list is preceded by its length.
#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/text.hpp"
#include "interop/openmpi/files.hpp"

namespace tutti::core {
namespace {

constexpr std::string_view digits = "0123456789";

/// Whether what follows a number looks like more of it, as in 64K, 1.5 and 4,000.
bool seems_to_go_on(std::string_view rest) {
  if (rest.empty()) return false;
  const std::size_t more = std::min(rest.substr(1, 4).find_first_not_of(digits), rest.substr(1, 4).size());
  return std::isalnum(static_cast<unsigned char>(rest[0])) != 0 || (rest[0] == '.' && more > 0) ||
         (rest[0] == ',' && more == 3);
}

/// As in Open MPI, numbers are C's (0x10 is 16, and 010 is 8), and all else is skipped.
class Numbers {
 public:
  Numbers(std::string_view text, const std::string& path, std::vector<std::string>& warnings) : path_(path) {
    for (const std::string_view line : lines_of(text)) {
      ++last_line_;
      std::string_view rest = trimmed(line.substr(0, std::min(line.find('#'), line.find("//"))));
      if (numbers_.empty()) read_version(rest);
      for (std::size_t at = 0; (at = rest.find_first_of(digits)) != rest.npos;) {
        const bool follows =
            !numbers_.empty() && numbers_.back().line == last_line_ && trimmed(rest.substr(0, at)).empty();
        rest.remove_prefix(at > 0 && rest[at - 1] == '-' ? at - 1 : at);
        const LeadingNumber number(rest, 0);
        if (seems_to_go_on(number.rest) && warnings.size() < most_file_warnings) {
          warnings.push_back(fmt::format("{}:{}: of {}, Open MPI reads {} as a number by itself", path,
                                         last_line_, in_quotes(rest.substr(0, rest.find_first_of(" \t"))),
                                         number.value));
        }
        numbers_.push_back({number.value, last_line_, follows});
        rest = number.rest;
      }
    }
  }

  [[nodiscard]] std::int64_t version() const { return version_; }
  [[nodiscard]] bool at_end() const { return next_ == numbers_.size(); }
  [[nodiscard]] bool line_goes_on() const { return !at_end() && numbers_[next_].follows; }
  [[nodiscard]] std::string next_place() const { return fmt::format("{}:{}", path_, numbers_[next_].line); }
  [[nodiscard]] std::string place() const { return fmt::format("{}:{}", path_, numbers_[next_ - 1].line); }

  std::int64_t take(std::string_view what, std::int64_t most = INT64_MAX) {
    if (at_end())
      fail(Status::setting, "{}:{}: expected {}, but the file ends", path_, std::max(last_line_, 1), what);
    const std::int64_t number = numbers_[next_++].value;
    if (number < 0 || number > most) fail(Status::setting, "{}: expected {}, not {}", place(), what, number);
    return number;
  }

 private:
  struct Number {
    std::int64_t value;
    int line;
    bool follows;  ///< Only spaces part it from the last.
  };

  void read_version(std::string_view& line) {
    constexpr std::string_view label = "rule-file-version-";
    const std::size_t at = lower_case(line).find(label);
    if (at == std::string::npos) return;
    const LeadingNumber number(line.substr(at + label.size()), 10);
    version_ = number.value;
    line = number.rest;
  }

  const std::string& path_;
  std::vector<Number> numbers_;
  std::int64_t version_ = 1;
  std::size_t next_ = 0;
  int last_line_ = 0;
};

class ClassicReader {
 public:
  ClassicReader(std::string_view text, const std::string& path, std::int64_t max_requests)
      : numbers_(text, path, file_.warnings), max_requests_(max_requests) {}

  RulesFile read() && {
    constexpr std::int64_t ids = rules_file_collectives.size();
    for (auto left = numbers_.take(fmt::format("the number of collectives, up to {}", ids), ids); left > 0;
         --left) {
      const std::string_view name = rules_file_collectives.at(
          numbers_.take(fmt::format("a collective's id, up to {}", ids - 1), ids - 1));
      const OpenMpiCollective* collective = tuned_collective(name);
      if (collective == nullptr) warn("{} has no tuned algorithms", name);
      if (collective != nullptr && file_.rules.contains(collective->operation))
        warn("{} is listed again, and only the last counts", name);
      std::vector<Rule> rules = read_blocks(collective);
      if (collective != nullptr) file_.rules[collective->operation] = std::move(rules);
    }
    if (!numbers_.at_end())
      file_.warnings.push_back(numbers_.next_place() + ": the rest is beyond the counts that the file gives");
    return std::move(file_);
  }

 private:
  template <class... Args>
  void warn(fmt::format_string<const Args&...> format, const Args&... args) {
    if (file_.warnings.size() < most_file_warnings)
      file_.warnings.push_back(numbers_.place() + ": " + fmt::format(format, args...));
  }

  /// Open MPI's search stops at the first size that is too large, so a smaller one counts only from there.
  std::int64_t take_size(std::string_view what, std::int64_t last) {
    const std::int64_t size = numbers_.take(what);
    if (size < last) warn("{} of {} counts only from {}, since sizes must ascend", what, size, last);
    return std::max(size, last);
  }

  std::vector<Rule> read_blocks(const OpenMpiCollective* collective) {
    std::vector<Rule> rules;
    const std::int64_t blocks = numbers_.take("the number of communicator sizes");
    for (std::int64_t block = 0, size = 0; block < blocks; ++block) {
      size = take_size("a communicator size", size);
      // The first block also serves all that are smaller.
      const int least_ranks =
          block == 0 ? 2 : static_cast<int>(std::clamp<std::int64_t>(size, 2, max_ranks + 1));
      const std::int64_t count = numbers_.take("the number of rules");
      if (count == 0 && collective != nullptr)
        rules.emplace_back(openmpi_rule(*collective, 0)).least_ranks = least_ranks;
      for (std::int64_t index = 0, start = 0; index < count; ++index) {
        start = index == 0 ? numbers_.take("the message size 0, at which the first rule must start", 0)
                           : take_size("a message size", start);
        Rule& rule = rules.emplace_back(read_choice(collective));
        rule.smallest = start;
        rule.least_ranks = least_ranks;
      }
    }
    return rules;
  }

  Rule read_choice(const OpenMpiCollective* collective) {
    std::int64_t id = numbers_.take("an algorithm's id");
    // Open MPI minds only when a call meets the rule.
    if (collective != nullptr && id > std::ssize(collective->algorithms)) {
      warn("tutti chooses in place of {} {}: expected {}", collective->name, id,
           openmpi_choices(*collective));
      id = 0;
    }
    TunedParameters tuned{numbers_.take("a fan-out"), numbers_.take("a segment size"), max_requests_};
    if (numbers_.version() >= 2 && numbers_.line_goes_on())
      tuned.max_requests = numbers_.take("the most requests");
    return collective == nullptr ? Rule() : openmpi_rule(*collective, static_cast<int>(id), tuned);
  }

  RulesFile file_;
  Numbers numbers_;
  std::int64_t max_requests_;
};

}  // namespace

RulesFile parse_classic_rules(std::string_view text, const std::string& path, std::int64_t max_requests) {
  return ClassicReader(text, path, max_requests).read();
}

}  // namespace tutti::core
