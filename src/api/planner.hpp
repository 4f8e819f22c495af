// Wires selection to the engine: a communicator's plans, and the choices made under each set of settings.
#pragma once

#include <atomic>
#include <memory>
#include <set>

#include "algorithms/recipe.hpp"
#include "engine/call.hpp"

#include "select/select.hpp"

namespace tutti::core {

/// What all ranks know about the machines of their job.
struct Site {
  bool shared_memory = true;  ///< Within each host.
  bool crowded = false;
  std::size_t cell_size = 0;
};

/// One for each communicator. But for the last choice, only the engine's lock guards it.
class Planner {
 public:
  Planner(Layout layout, Rank rank, Site site, std::string candidate, std::uint32_t candidate_operations);

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] const Site& site() const { return site_; }
  [[nodiscard]] const std::string& candidate() const { return candidate_; }

  struct Decision {
    Binding binding;
    const char* algorithm = "";
    const char* reason = "";
  };
  Decision decide(const Shape& shape, const Settings& settings);

  std::atomic<const char*> last_algorithm = "";
  std::atomic<const char*> last_reason = "";

 private:
  struct Entry {
    Recipe recipe;
    std::shared_ptr<const Plan> plan;
    std::uint64_t last_use;
  };

  [[nodiscard]] Problem problem_of(const Shape& shape, Grouping grouping, bool forwards) const;
  std::shared_ptr<const Plan> plan_for(const Recipe& recipe);
  void write_graph(const Recipe& recipe, const std::string& folder);
  void bind_data(const Shape& shape, const Problem& problem, const Choice& choice, const Settings& settings,
                 Binding& binding) const;

  Layout layout_;
  Rank rank_;
  Site site_;
  std::string candidate_;
  std::uint32_t candidate_operations_;
  std::vector<Entry> plans_;
  std::uint64_t uses_ = 0;
  std::set<std::string> reasons_;
  std::set<std::string> graphs_;  ///< The files written.
};

/// A set of settings, and what has been decided under it lately.
class Profile final : public Binder {
 public:
  /// Throws if the settings name an unknown algorithm.
  Profile(Planner& planner, Settings settings);

  const Binding& bind(const Shape& shape) override;
  const Binding* bind_if_known(const Shape& shape) noexcept override;

 private:
  struct Memo {
    Shape shape{Operation::receive};  ///< No collective's.
    Planner::Decision decision;
  };
  static constexpr int memo_bits = 6;
  static std::size_t index_for(const Shape& shape);

  Planner& planner_;
  std::vector<Memo> memos_;  ///< Made on first use. A shape is at its index, or at the one beside it.
};

}  // namespace tutti::core
