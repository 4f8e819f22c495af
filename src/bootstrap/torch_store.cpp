// A client of PyTorch's TCPStore. A query is its number and its fields; a text follows its 64-bit length.
#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/launcher_store.hpp"
#include "bootstrap/stream.hpp"

namespace tutti::core {
namespace {

class TorchStore final : public LauncherStore {
 public:
  TorchStore(const std::string& address, const std::string& run, const Deadline& deadline)
      : name_(fmt::format("torchrun's store at MASTER_ADDR:MASTER_PORT, {}", in_quotes(address))),
        key_(with_length(fmt::format("/{}/invitation/{}", protocol_name, run))),
        deadline_(deadline.extended(std::chrono::seconds(2))),
        socket_(connect_to_server(address, name_, deadline)) {
    constexpr std::uint32_t magic_number = 0x3C85F7CE;
    tell(Query::validate, bytes_of(magic_number));
  }

  void post(const std::string& invitation) override {
    tell(Query::set, key_ + with_length(invitation));
    // Setting has no answer, so this shows that the server is a store.
    if (look() != invitation) fail(Status::system, "{} did not keep the invitation", name_);
  }

  std::optional<std::string> look() override {
    // The server drops a client that asks for a missing key.
    tell(Query::check, bytes_of(std::uint64_t{1}) + key_);
    const char missing = hear(1).front();
    if (missing == 1) return std::nullopt;
    if (missing != 0) fail(Status::system, "{} does not speak the protocol of PyTorch's TCPStore", name_);
    tell(Query::get, key_);
    std::uint64_t length = 0;
    std::memcpy(&length, hear(sizeof length).data(), sizeof length);
    if (length > longest_invitation)
      fail(Status::system, "{} holds an invitation of {} bytes", name_, length);
    return hear(length);
  }

 private:
  enum class Query : char { validate = 0, set = 1, get = 3, check = 5 };

  static std::string bytes_of(auto number) { return {reinterpret_cast<const char*>(&number), sizeof number}; }
  static std::string with_length(const std::string& text) {
    return bytes_of(std::uint64_t{text.size()}) + text;
  }

  void tell(Query query, const std::string& fields) {
    if (!send_all(socket_, static_cast<char>(query) + fields, deadline_)) fail_to_answer();
  }

  std::string hear(std::size_t bytes) {
    auto text = receive_exactly(socket_, bytes, deadline_);
    if (!text) fail_to_answer();
    return std::move(*text);
  }

  [[noreturn]] void fail_to_answer() const {
    if (deadline_.passed()) fail(Status::timeout, "{} does not answer", name_);
    fail(Status::peer, "{} has closed the connection", name_);
  }

  std::string name_;
  std::string key_;
  Deadline deadline_;
  Fd socket_;
};

}  // namespace

std::unique_ptr<LauncherStore> torch_store(const std::string& address, const std::string& run,
                                           const Deadline& deadline) {
  return std::make_unique<TorchStore>(address, run, deadline);
}

}  // namespace tutti::core
