// How the ranks of a job talk before they have transports.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/record.hpp"
#include "base/wait.hpp"
#include "net/socket.hpp"
#include "settings/settings.hpp"

namespace tutti::core {

/// After this long, one warning names the ranks that have not joined.
inline constexpr Duration start_up_warning = std::chrono::seconds(10);

struct Place {
  Rank rank = 0;
  int size = 1;
};

class Exchange {
 public:
  explicit Exchange(Place place) : place_(place) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  virtual ~Exchange() = default;

  [[nodiscard]] Place place() const { return place_; }

  /// Every rank's `text`, in rank order. It returns only once all ranks have called it.
  virtual Record gather(const std::string& text) = 0;

  /// Whether only the job's ranks can read what is gathered, and have shown any key that the user requires.
  [[nodiscard]] virtual bool is_private() const { return false; }

  /// This host's address on the way to the others, if the exchange has shown one.
  [[nodiscard]] virtual std::optional<Address> route() const { return std::nullopt; }

 private:
  Place place_;
};

/// A key-value store of the program's. `get` gives nothing while the key is missing, or blocks.
struct Store {
  std::function<void(const std::string& key, const std::string& value)> set;
  std::function<std::optional<std::string>(const std::string& key)> get;
};

/// In the way that the settings or the innermost launcher offer.
std::unique_ptr<Exchange> meet_by_launcher(const Settings& settings, const Deadline& deadline);

/// Opens a hub in this process, and returns an id of at most `longest` letters that leads to it.
std::string make_id(const Settings& settings, std::size_t longest);
std::unique_ptr<Exchange> meet_by_id(std::string_view id, Place place, const Settings& settings,
                                     const Deadline& deadline);

std::unique_ptr<Exchange> meet_in_store(Store store, Place place, const Deadline& deadline);

/// For ranks that can already talk. The contract is that of tutti_exchange, but it throws on failure.
using Allgather = std::function<void(const void* own, void* all, std::size_t bytes)>;
std::unique_ptr<Exchange> meet_by_allgather(Allgather allgather, Place place);

}  // namespace tutti::core
