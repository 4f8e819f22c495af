// The variables and files of GCL, oneCCL and Open MPI, and the choices that follow from them.
#include "interop/interop.hpp"

#include "fuzz/target.hpp"
#include "select/select.hpp"

namespace tutti::fuzz {
namespace {

void check_inherited_choices(const Settings& settings, int ranks) {
  for (std::size_t index = 0; index < collective_count; ++index) {
    for (const Rule& rule : std::span(settings.rules.at(index))
                                .first(std::min<std::size_t>(settings.rules.at(index).size(), 4))) {
      const auto operation = static_cast<Operation>(index);
      require(is_one_of(rule.algorithm, "auto", "direct") ||
                  find_algorithm(pattern_of(operation), rule.algorithm) != nullptr,
              "a reader lets no unknown algorithm through");
      require(rule.smallest <= rule.largest, "a range is in order");
      const Problem problem{.operation = operation,
                            .bytes = std::min(rule.smallest, std::uint64_t{1} << 48),
                            .where = {Layout::even(ranks, 2)}};
      accepts([&] {
        const Choice choice = choose(problem, settings);
        require(choice.slice_bytes > 0 && choice.slices_in_flight > 0, "a choice can run");
        require(!explain(problem, settings).empty(), "a choice has a reason");
      });
    }
  }
}

/// A byte for the ranks, a call's options, NAME=VALUE lines up to an empty one, and the text of every file.
void fuzz_foreign(std::string_view bytes) {
  static const Settings standard;
  Input input(bytes);
  const int ranks = 1 + input.number() % 16;
  const std::string_view options = input.line();
  Environment environment;
  for (std::string_view line = input.line(); !line.empty(); line = input.line()) {
    const std::size_t equals = line.find('=');
    if (equals != line.npos) environment.variables.emplace(line.substr(0, equals), line.substr(equals + 1));
  }
  environment.file = [text = input.take()](const std::string& /*path*/, std::string_view /*kind*/) {
    return std::optional(std::string(text));
  };
  accepts([&] {
    Settings settings = standard;
    inherit(settings, environment);
    check_inherited_choices(settings, ranks);
    static_cast<void>(with_options(settings, options));
  });
}

Seeds foreign_seeds() {
  const std::string gate = "\5\nOMPI_MCA_coll_tuned_use_dynamic_rules=1\n";
  const std::string rules = gate + "OMPI_MCA_coll_tuned_dynamic_rules_filename=~/rules\n\n";
  // NOLINTBEGIN(bugprone-suspicious-missing-comma)
  Seeds seeds{
      "\1method=auto syncful.maxBroadcastSize=4K\nGCL_LOG_LEVEL=ERR\nGCL_API_LOG_LEVEL=info",
      "\1{\"syncful.useOptimisedLayout\": false}\nGCL_OPTIONS={'method': \"meet_in_middle_ring\", /**/ }",
      "\2\nGCL_OPTIONS={\"syncful.useForwardingToSupportStridedGroups\": True, \"method\": [[{",
      "\7\nCCL_ALLREDUCE=topo;nreduce:0-8K;ring:9000-max\nCCL_ALLREDUCE_SCALEOUT=direct:0-9;2d:10-max\n"
      "CCL_RS_CHUNK_COUNT=4\nCCL_ALLTOALL=scatter\nCCL_ALLTOALL_SCATTER_MAX_OPS=2\nCCL_ALGO_FALLBACK=0",
      "\3\nCCL_WORKER_AFFINITY=3,8-11\nCCL_WORKER_COUNT=2\nCCL_PROCESS_LAUNCHER=none\nCCL_LOCAL_RANK=1\n"
      "CCL_ATL_TRANSPORT=ofi\nCCL_OP_SYNC=1\nCCL_CHUNK_COUNT=3\nCCL_FUSION=1\nCCL_ALREDUCE=ring",
      "\4\nHOME=h\nOMPI_COMM_WORLD_SIZE=5\n\n/* a\r\n*/ coll_tuned_use_dynamic_rules = yes # b\r"
      "export OMPI_MCA_coll_tuned_allgather_algorithm='neighbor'\n-mca coll_tuned_bcast_algorithm 2\n"
      "coll_tuned_bcast_algorithm_chain_fanout=3,\ncoll_tuned_bcast_algorithm_segmentsize=8K\n/*",
      rules +
          "rule-file-version-2\n2\n0 2\n2 1\n0 3 0 0\n12 2 # c\n0 2 2 0\n0x400 4 0 0\n3 1 2 1\n0 4 0 0 010\n",
      rules + "2 10 1 4 1 0 1 0 0 7 1 2 0 9",
      rules + R"({"rule_file_version": 3, "module": "tuned", "collectives": {"gatherv": [], "bcast": [
        {"comm_size_min": 2, "comm_size_max": "inf", "comm_rank_distribution": "single-node", "rules": [
          {"msg_size_max": 99, "alg": "binomial"}, {"alg": "none"}, // d
          {"msg_size_min": 100, "alg": 2, "faninout": 3, "seg_size": 4096, "reqs": 0},]}]}})"};
  // NOLINTEND(bugprone-suspicious-missing-comma)
  for (const ForeignName& name : foreign_names()) {
    const bool is_mca = name.library == Dialect::openmpi;
    if (!name.settings.empty()) seeds.push_back(gate + (is_mca ? "OMPI_MCA_" : "") + name.name + "=2");
  }
  return seeds;
}

const Target foreign_target("foreign", fuzz_foreign, foreign_seeds);

}  // namespace
}  // namespace tutti::fuzz
