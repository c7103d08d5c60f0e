#include <string>

#include "os/quantities.hpp"
#include "policy/queue/order.hpp"

namespace cotenant {
namespace {

std::string cause_of(const Verdict& verdict, const OrderJob& job) {
  const std::string other = "job " + std::to_string(verdict.other);
  switch (verdict.why) {
    case Why::first:
      return "it comes first on its card, by priority and then by remaining time";
    case Why::beside:
      return (verdict.fills_gaps ? "it fills the gaps of " : "it runs well beside ") + other;
    case Why::next:
      return "its card has room, and little or nothing ahead of it";
    case Why::idle:
      return "it has no GPU work at the moment";
    case Why::warming_up:
      return "it is starting up";
    case Why::allowance:
      return "it gets more GPU memory once the jobs before it have shown that there is room";
    case Why::sweep:
      return "earlier jobs of its sweep keep the card busy";
    case Why::starting:
      return "enough jobs of its sweep are starting up";
    case Why::host_memory:
      return "the host has too little memory to spare";
    case Why::cores:
      return "other jobs are starting up on all the host's cores";
    case Why::exempt:
      if (job.urgent) return "a service or a real-time job is never paused for another";
      return job.foreground ? "it is in the foreground" : "it was promised a share";
    case Why::frees_memory:
      return "another job waits for its memory";
    case Why::own_devices:
      return job.whole_cards > 1 ? "it has its cards to itself" : "it has its device to itself";
    case Why::suspended:
      return "it was asked to pause, and `cotenant resume` ends that";
    case Why::fair_share:
      return "its user already has a fair share of the cards";
    case Why::memory:
      return job.peak_bytes ? "no card has " + size_text(*job.peak_bytes) + " of memory to spare"
                            : "no card has as much memory to spare as it is likely to need";
    case Why::full:
      return job.need ? "no card has its SMs to spare" : "every card is taken, or has all the jobs it can";
    case Why::empty_cards:
      return job.whole_cards > 1 ? "it needs " + std::to_string(job.whole_cards) + " empty cards"
                                 : "it needs an empty device";
    case Why::reserved:
      return "room is being made for " + other;
    case Why::no_device:
      return "too few of the devices that it may use take jobs at the moment";
    case Why::behind:
      break;
  }
  return (verdict.other == 0 ? "other jobs come" : other + " comes") + " first, by priority and then by remaining time";
}

}  // namespace

std::string explain(const Verdict& verdict, const OrderJob& job) {
  std::string state = verdict.action == Action::pause ? "Paused" : "Running";
  if (verdict.stops || verdict.why == Why::allowance) state = "Waiting";
  if (verdict.action == Action::wait) {
    state = verdict.place > 0 ? "Number " + std::to_string(verdict.place) + " in its user's queue" : "Waiting";
  }
  return state + ": " + cause_of(verdict, job) + ".";
}

}  // namespace cotenant
