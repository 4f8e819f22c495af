// How newcomers find a running job: at addresses that belong to no one member.
//
// Each address is held by the first member that can listen on it, and taken over by another when it is free.
// A newcomer gets in as a hub's client does, and then applies with {the rank that it wishes, its
// settings...}. While it waits, it hears {"ok"} each second. An invitation is {"ok", rank, size}. From then
// on the member relays the rounds of a start-up, and at last says {"ok"} if the job has grown. A newcomer
// whose connection closes before that looks for the job again.
#pragma once

#include <mutex>
#include <thread>

#include "bootstrap/hub_client.hpp"

namespace tutti::core {

/// What members and newcomers must both have at these addresses.
UserKey admission_key(std::string_view addresses, const Settings& settings);

/// A newcomer, as the member that it has reached sees it.
struct Applicant {
  /// False if it has gone, or does not listen.
  bool tell(const Record& record);
  /// Its text for a round. Nothing if it has gone, or the deadline passes.
  std::optional<std::string> hear(const Deadline& deadline);

  HubCaller caller;
  std::optional<Rank> wish{};
  Record settings{};  ///< Empty until it has applied.
};

class AdmissionServer {
 public:
  /// Throws if the addresses are malformed.
  AdmissionServer(std::string addresses, const Settings& settings);
  AdmissionServer(const AdmissionServer&) = delete;
  AdmissionServer& operator=(const AdmissionServer&) = delete;
  ~AdmissionServer();

  [[nodiscard]] const std::string& addresses() const { return text_; }
  [[nodiscard]] const UserKey& key() const { return auth_.key; }

  /// Takes those of the addresses that are this host's, and free. Empty if it holds any; otherwise why not.
  std::string listen();
  /// Of those that wait. Any whose settings differ from these is told so, and dropped.
  std::uint32_t count_applicants(const Settings& settings);
  /// The oldest of those that were counted. Some may have gone since.
  std::list<Applicant> take_applicants(std::size_t most);

 private:
  struct Candidate {
    Address address;
    bool
        is_named;  ///< A host's own name often resolves to loopback there, and to its real address elsewhere.
  };

  void serve();
  void advance(bool beats);

  const std::string text_;
  const HubCredentials auth_;
  std::vector<Candidate> candidates_;  ///< Those that it does not hold.
  std::string unresolved_;
  Wakeup wakeup_;

  std::mutex mutex_;  ///< Guards all below.
  std::optional<HubListener> listener_;
  std::list<Applicant> applicants_;
  bool stops_ = false;
  std::thread thread_;
};

/// A newcomer's side, once it has been invited.
class Invitation final : public Exchange {
 public:
  Invitation(std::unique_ptr<HubClient> client, Place place, const Deadline& deadline)
      : Exchange(place), client_(std::move(client)), deadline_(deadline) {}

  Record gather(const std::string& text) override;
  [[nodiscard]] std::optional<Address> route() const override { return client_->route(); }
  /// Throws unless the members have agreed to grow.
  void await_admission();

 private:
  std::unique_ptr<HubClient> client_;
  Deadline deadline_;
};

/// Waits until a member of the job at one of the addresses invites this process.
std::unique_ptr<Invitation> await_invitation(std::string_view addresses, std::optional<Rank> wish,
                                             const Settings& settings, const Deadline& deadline);

}  // namespace tutti::core
