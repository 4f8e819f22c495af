#include "bootstrap/admission.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::string_view admission_label = "admission";
constexpr std::size_t most_admission_addresses = 1024;
constexpr Duration heartbeat_interval = std::chrono::seconds(1);

std::vector<std::string_view> words_of_addresses(std::string_view addresses) {
  std::vector<std::string_view> words = split(addresses, ", \t\r\n");
  if (words.empty() || words.size() > most_admission_addresses) {
    fail(Status::argument, "addresses is {}, but must list 1 to {} of HOST:PORT or @NAME, with commas",
         in_quotes(addresses), most_admission_addresses);
  }
  for (const std::string_view word : words) {
    const std::size_t colon = word.rfind(':');
    const std::uint64_t port =
        colon == word.npos || colon == 0 ? 0 : parse_number(word.substr(colon + 1)).value_or(0);
    if (!Address::local(word) && (port == 0 || port > UINT16_MAX))
      fail(Status::argument, "addresses lists {}, which is neither HOST:PORT nor @NAME", in_quotes(word));
  }
  return words;
}

/// None if its host has lost its name, as one that has been shut down may. The cause is added to `causes`.
std::vector<Address> resolve_if_known(std::string_view word, std::string& causes) {
  try {
    return Address::resolve(word);
  } catch (const Error& error) {
    causes += fmt::format("{}{}", causes.empty() ? "" : "; ", error.what());
    return {};
  }
}

Record agreed_texts(const Settings& settings) {
  Record texts;
  for (std::size_t i = 0; i < all_settings().size(); ++i)
    texts.push_back(all_settings()[i].agreed ? settings.entries()[i].text : "");
  return texts;
}

/// Empty if there are none.
std::string differences_between(const Record& members, const Record& newcomer) {
  if (members.size() != newcomer.size()) return "; it runs another version of tutti";
  std::string text;
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (members[i] != newcomer[i])
      text += fmt::format("; {} is {} in the job, but {} on the newcomer", all_settings()[i].name,
                          in_quotes(members[i]), in_quotes(newcomer[i]));
  }
  return text;
}

/// False if it has gone.
bool read_application(Applicant& applicant) {
  auto application = applicant.caller.reader.read(applicant.caller.socket, longest_text);
  if (application && application->size() > 1) {
    if (const auto wish = parse_number(application->front()); wish && *wish < max_ranks)
      applicant.wish = static_cast<Rank>(*wish);
    applicant.settings.assign(application->begin() + 1, application->end());
  }
  return !applicant.caller.reader.broken();
}

}  // namespace

UserKey admission_key(std::string_view addresses, const Settings& settings) {
  // A newcomer is not started by the members' launcher, so it cannot have a key that this has made.
  if (!settings.job_key.empty() && !settings.job_key.starts_with(launchers_key_prefix))
    return {settings.job_key};
  const bool is_local = std::ranges::all_of(words_of_addresses(addresses),
                                            [](std::string_view word) { return word.starts_with('@'); });
  return is_local && !settings.require_key && !user_identity().empty() ? UserKey() : read_key_file();
}

bool Applicant::tell(const Record& record) {
  return send_record(caller.socket, record, Deadline(heartbeat_interval));
}

std::optional<std::string> Applicant::hear(const Deadline& deadline) {
  auto record = receive_record(caller.socket, longest_text, deadline);
  return record ? std::optional(std::move(record->front())) : std::nullopt;
}

AdmissionServer::AdmissionServer(std::string addresses, const Settings& settings)
    : text_(std::move(addresses)), auth_{admission_key(text_, settings), std::string(admission_label)} {
  for (const std::string_view word : words_of_addresses(text_)) {
    for (const Address& address : resolve_if_known(word, unresolved_)) {
      candidates_.push_back({address, word != address.text() && !word.starts_with("localhost:")});
      if (!address.is_local() && !address.is_loopback()) warn_if_guessable(auth_.key);
    }
  }
}

AdmissionServer::~AdmissionServer() {
  std::unique_lock lock(mutex_);
  stops_ = true;
  lock.unlock();
  wakeup_.signal();
  if (thread_.joinable()) thread_.join();
}

std::string AdmissionServer::listen() {
  const std::scoped_lock lock(mutex_);
  std::string causes = unresolved_;
  std::erase_if(candidates_, [&](const Candidate& candidate) {
    // Another host's address never becomes this one's.
    if (!candidate.address.is_of_this_host()) return true;
    try {
      const Address& own = candidate.address;
      Fd listener = listen_on(candidate.is_named ? Address::wildcard().with_port(own.port()) : own);
      if (!listener_) {
        std::vector<Fd> local;
        local.push_back(listen_on(Address::random_local()));
        listener_.emplace(std::move(local), auth_);
        thread_ = start_thread("tutti-admission", [this] { serve(); });
      }
      listener_->add(std::move(listener));
      wakeup_.signal();
      return true;
    } catch (const Error& error) {
      causes += fmt::format("{}{}", causes.empty() ? "" : "; ", error.what());
      return false;
    }
  });
  return listener_ ? "" : causes.empty() ? "none is an address of this host" : causes;
}

void AdmissionServer::serve() {
  Clock::time_point next_beat = Clock::now();
  for (std::unique_lock lock(mutex_); !stops_;) {
    std::vector<pollfd> watched{{wakeup_.descriptor(), POLLIN, 0}};
    const bool beats = Clock::now() >= next_beat;
    if (beats) next_beat = Clock::now() + heartbeat_interval;
    Clock::time_point due = next_beat;
    try {
      advance(beats);
      due = std::min(due, listener_->watch(watched));
    } catch (...) {
      warn_once("admission", fmt::format("newcomers are held up: {}", current_error().what()));
    }
    lock.unlock();
    sleep_on(watched, due - Clock::now());
    wakeup_.clear();
    lock.lock();
  }
}

void AdmissionServer::advance(bool beats) {
  const auto is_deaf = [](Applicant& applicant) {
    return !send_record(applicant.caller.socket, {"ok"}, Deadline(Duration::zero()));
  };
  if (beats) applicants_.remove_if(is_deaf);
  for (HubCaller& caller : listener_->take_callers()) {
    if (Applicant applicant{std::move(caller)}; !is_deaf(applicant))
      applicants_.push_back(std::move(applicant));
  }
}

std::uint32_t AdmissionServer::count_applicants(const Settings& settings) {
  const std::scoped_lock lock(mutex_);
  std::uint32_t count = 0;
  applicants_.remove_if([&](Applicant& applicant) {
    if (!read_application(applicant)) return true;
    if (applicant.settings.empty()) return false;
    const std::string differences = differences_between(agreed_texts(settings), applicant.settings);
    if (differences.empty()) {
      ++count;
    } else {
      warn_once(differences, "turning a newcomer away" + differences);
      applicant.tell(error_record({Status::setting, "the job has other settings" + differences}));
    }
    return !differences.empty();
  });
  return count;
}

std::list<Applicant> AdmissionServer::take_applicants(std::size_t most) {
  const std::scoped_lock lock(mutex_);
  std::list<Applicant> taken;
  for (auto next = applicants_.begin(); next != applicants_.end() && taken.size() < most;) {
    if (const auto applicant = next++; !applicant->settings.empty())
      taken.splice(taken.end(), applicants_, applicant);
  }
  return taken;
}

Record Invitation::gather(const std::string& text) {
  auto texts = client_->ask({text}, std::min(place().size * longest_text, GiB), deadline_);
  if (!texts || std::cmp_not_equal(texts->size(), place().size))
    fail(Status::peer, "a member or another newcomer has failed during the admission");
  return std::move(*texts);
}

void Invitation::await_admission() {
  if (!client_->hear(longest_greeting, deadline_)) fail(Status::peer, "the members have not agreed to grow");
}

std::unique_ptr<Invitation> await_invitation(std::string_view addresses, std::optional<Rank> wish,
                                             const Settings& settings, const Deadline& deadline) {
  using namespace std::chrono_literals;
  const HubCredentials auth{admission_key(addresses, settings), std::string(admission_label)};
  Record application = agreed_texts(settings);
  application.insert(application.begin(), wish ? std::to_string(*wish) : "");
  const Clock::time_point warn_at = Clock::now() + start_up_warning;
  std::string cause;
  const auto warn_if_late = [&] {
    if (Clock::now() >= warn_at) warn_once("newcomer", "still waiting to be admitted: " + cause);
  };
  for (Duration pause = 1ms; !deadline.passed(); pause = std::min<Duration>(2 * pause, 200ms)) {
    std::vector<Address> resolved;
    std::string unresolved;
    for (const std::string_view word : words_of_addresses(addresses))
      std::ranges::copy(resolve_if_known(word, unresolved), std::back_inserter(resolved));
    auto client = std::make_unique<HubClient>(Place(), deadline);
    if (client->connect(resolved, auth, cause)) {
      cause = "a member has been reached, but the job has not admitted this process";
      // A member that has been stopped or cut off may be left out, and then another takes its place.
      const Duration longest_silence = 5 * heartbeat_interval;
      auto word = client->ask(application, longest_greeting, deadline.within(longest_silence));
      for (; word && word->empty(); warn_if_late())
        word = client->hear(longest_greeting, deadline.within(longest_silence));
      const Record place = word && word->size() == 2 ? *word : Record(2);
      const std::uint64_t rank = parse_number(place.front()).value_or(max_ranks);
      const std::uint64_t size = parse_number(place.back()).value_or(0);
      if (rank < size && size <= max_ranks) {
        return std::make_unique<Invitation>(std::move(client),
                                            Place{static_cast<Rank>(rank), static_cast<int>(size)},
                                            deadline.extended(start_up_warning).within(settings.timeout));
      }
    } else {
      cause = fmt::format("no member can be reached ({}{}{})", cause,
                          cause.empty() || unresolved.empty() ? "" : "; ", unresolved);
    }
    warn_if_late();
    deadline.sleep({}, pause);
  }
  fail(Status::timeout, "this process was not admitted within {}{}{}", duration_text(deadline.timeout()),
       cause.empty() ? "" : ": ", cause);
}

}  // namespace tutti::core
