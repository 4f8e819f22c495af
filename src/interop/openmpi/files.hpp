// The files of Open MPI: parameters, and rules in both formats. `path` serves only in messages.
#pragma once

#include "algorithms/openmpi_ids.hpp"
#include "interop/common/importer.hpp"

namespace tutti::core {

inline constexpr std::string_view tuned_prefix = "coll_tuned_";
inline constexpr const char* rules_file_name = "coll_tuned_dynamic_rules_filename";

/// Whether a name in lower case starts with the prefix, or with a slip for it. No other component's does.
bool is_meant_for_tuned(std::string_view name);

/// A parameter's name as the table has it: in lower case, and without its project's name.
std::string parameter_key(std::string_view name);

struct ParameterFile {
  ForeignValues values;
  std::vector<std::string> warnings;
};

/// The parameters of coll/tuned in an mca-params.conf, or in a file for `mpirun --tune`.
ParameterFile parse_mca_file(std::string_view text, const std::string& path);

struct TunedParameters {
  std::optional<std::int64_t> fan_out;  ///< Nothing for the default.
  std::int64_t segment_size = 0;        ///< Below 1, none.
  std::int64_t max_requests = 0;        ///< Below 1, no limit.
};

/// For all sizes, with those of the parameters that Open MPI passes to that algorithm.
Rule openmpi_rule(const OpenMpiCollective& collective, int id, const TunedParameters& tuned = {});
/// From an id or a name.
std::optional<int> openmpi_id(const OpenMpiCollective& collective, std::string_view word);
/// "0 (ignore), 1 (linear), ..."
std::string openmpi_choices(const OpenMpiCollective& collective);

struct RulesFile {
  std::map<Operation, std::vector<Rule>> rules;  ///< The later wins, as everywhere in tutti.
  std::vector<std::string> warnings;
};

// These throw where Open MPI drops the whole file. `max_requests` is for the classic rules that give none.
RulesFile parse_classic_rules(std::string_view text, const std::string& path, std::int64_t max_requests);
RulesFile parse_json_rules(std::string_view text, const std::string& path);
/// In either format.
RulesFile parse_rules_file(std::string_view text, const std::string& path, std::int64_t max_requests);

inline constexpr std::size_t most_file_warnings = 8;

/// By their ids in a classic file. Open MPI has tuned algorithms for only some.
inline constexpr auto rules_file_collectives = std::to_array<std::string_view>({"allgather",
                                                                                "allgatherv",
                                                                                "allreduce",
                                                                                "alltoall",
                                                                                "alltoallv",
                                                                                "alltoallw",
                                                                                "barrier",
                                                                                "bcast",
                                                                                "exscan",
                                                                                "gather",
                                                                                "gatherv",
                                                                                "reduce",
                                                                                "reduce_scatter",
                                                                                "reduce_scatter_block",
                                                                                "scan",
                                                                                "scatter",
                                                                                "scatterv",
                                                                                "neighbor_allgather",
                                                                                "neighbor_allgatherv",
                                                                                "neighbor_alltoall",
                                                                                "neighbor_alltoallv",
                                                                                "neighbor_alltoallw"});
/// Null if it has none.
const OpenMpiCollective* tuned_collective(std::string_view name);

}  // namespace tutti::core
