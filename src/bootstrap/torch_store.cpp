// A client of PyTorch's TCPStore. A query is its number and its fields; a text follows its 64-bit length.
#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/blocking_io.hpp"
#include "bootstrap/launcher_store.hpp"

namespace tutti::core {
namespace {

class TorchStore final : public LauncherStore {
 public:
  TorchStore(const std::string& address, const std::string& run, const Deadline& deadline)
      : name_(fmt::format("torchrun's store at MASTER_ADDR:MASTER_PORT, {}", in_quotes(address))),
        run_(run),
        socket_(connect_to_server(address, name_, deadline)) {
    constexpr std::uint32_t magic_number = 0x3C85F7CE;
    tell(Query::validate, bytes_of(magic_number), deadline);
  }

  void post(Rank own, const std::string& text, const Deadline& deadline) override {
    tell(Query::set, key_of(own) + with_length(text), deadline);
    // Setting has no answer, so this shows that the server is a store.
    if (look(own, deadline) != text) fail(Status::system, "{} did not keep what it was given", name_);
  }

  std::optional<std::string> look(Rank rank, const Deadline& deadline) override {
    // The server drops a client that asks for a missing key.
    tell(Query::check, bytes_of(std::uint64_t{1}) + key_of(rank), deadline);
    const char missing = receive_bytes(1, deadline).front();
    if (missing == 1) return std::nullopt;
    if (missing != 0) fail(Status::system, "{} does not speak the protocol of PyTorch's TCPStore", name_);
    tell(Query::get, key_of(rank), deadline);
    std::uint64_t length = 0;
    std::memcpy(&length, receive_bytes(sizeof length, deadline).data(), sizeof length);
    if (length > longest_posting) fail(Status::system, "{} holds {} bytes for rank {}", name_, length, rank);
    return receive_bytes(length, deadline);
  }

 private:
  enum class Query : char { validate = 0, set = 1, get = 3, check = 5 };

  static std::string bytes_of(auto number) { return {reinterpret_cast<const char*>(&number), sizeof number}; }
  static std::string with_length(const std::string& text) {
    return bytes_of(std::uint64_t{text.size()}) + text;
  }

  [[nodiscard]] std::string key_of(Rank rank) const {
    return with_length(fmt::format("/{}/start/{}/{}", protocol_name, run_, rank));
  }

  void tell(Query query, const std::string& fields, const Deadline& deadline) {
    if (!send_all(socket_, static_cast<char>(query) + fields, deadline)) fail_to_answer(deadline);
  }

  std::string receive_bytes(std::size_t bytes, const Deadline& deadline) {
    auto text = receive_exactly(socket_, bytes, for_answer(deadline));
    if (!text) fail_to_answer(deadline);
    return std::move(*text);
  }

  [[noreturn]] void fail_to_answer(const Deadline& deadline) const {
    if (deadline.passed()) fail(Status::timeout, "{} does not answer", name_);
    fail(Status::peer, "{} has closed the connection", name_);
  }

  std::string name_;
  std::string run_;
  Fd socket_;
};

}  // namespace

std::unique_ptr<LauncherStore> torch_store(const std::string& address, const std::string& run,
                                           const Deadline& deadline) {
  return std::make_unique<TorchStore>(address, run, deadline);
}

}  // namespace tutti::core
