// The transport `ofi`: libfabric's reliable endpoints. This header needs none of libfabric's.
#pragma once

#include "base/record.hpp"
#include "transport/connect/connection_manager.hpp"
#include "transport/fabric.hpp"
#include "transport/ofi/options.hpp"

namespace tutti::core {

class OfiFabric : public Fabric {
 public:
  /// Throws if libfabric is missing, or has no provider that fits.
  static std::unique_ptr<OfiFabric> open(const OfiOptions& options);

  /// For reports, such as "ofi/verbs".
  [[nodiscard]] virtual std::string name() const = 0;
  /// Whether libfabric was in the process before tutti asked for it, and so may end first at exit.
  [[nodiscard]] virtual bool may_end_first() const = 0;

  /// Nothing if the provider has addresses of another kind.
  [[nodiscard]] virtual std::optional<Address> ip_address() const = 0;

  /// What the other ranks must be told.
  [[nodiscard]] virtual Record card() const = 0;
  static constexpr std::size_t card_fields = 2;

  /// Once, before any other use. `addresses` are for TCP, and empty for the ranks that are reached otherwise.
  virtual void meet(const std::vector<Record>& cards, ConnectionManager& connections,
                    const Credentials& credentials, std::vector<Record> addresses) = 0;
};

}  // namespace tutti::core
