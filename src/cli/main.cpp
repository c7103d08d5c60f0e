#include <CLI/CLI.hpp>
#include <csignal>
#include <span>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/signal_witness.hpp"
#include "protocol/run_note.hpp"

namespace cotenant::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

constexpr const char* kShareHelp =
    "A fixed share (32, 25%), or a guaranteed minimum and a maximum (16..64), rounded up to what the card can give";
constexpr const char* kJobHelp = "A job's id or name";

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "cotenant " COTENANT_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer("Start with: cotenant run -- python train.py\nEach command has its own --help.");
    add_run();
    add_job_commands();
    add_daemon();
    add_doctor();
  }

  int execute(std::vector<std::string> arguments, bool sigchld_was_ignored) {
    const bool is_run = !arguments.empty() && arguments.front() == "run";
    if (is_run) run_.command = take_command(arguments);
    run_.sigchld_was_ignored = sigchld_was_ignored;
    try {
      app_.parse(std::vector(arguments.rbegin(), arguments.rend()));
      if (action_) return action_();
      std::fputs(app_.help().c_str(), stderr);
      return kBadUsage;
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const auto commands = app_.get_subcommands();
      complain(std::string(error.what()) + "; see cotenant " + (commands.empty() ? "" : commands[0]->get_name() + " ") +
               "--help");
      return is_run ? kOwnFailure : kBadUsage;
    } catch (const std::exception& error) {
      complain(error.what());
      return is_run ? kOwnFailure : kFailure;
    }
  }

 private:
  // The user's command never passes through the parser, which would read `[a,b]` as two arguments.
  std::vector<std::string> take_command(std::vector<std::string>& arguments) const {
    auto next = arguments.begin() + 1;
    while (next != arguments.end() && *next != "--" && next->starts_with('-')) {
      const CLI::Option* option = app_.get_subcommand("run")->get_option_no_throw(*next++);
      if (option != nullptr && option->get_items_expected() > 0 && next != arguments.end() && *next != "--") ++next;
    }
    std::vector<std::string> command(next != arguments.end() && *next == "--" ? next + 1 : next, arguments.end());
    arguments.erase(next, arguments.end());
    return command;
  }

  CLI::App* add(CLI::App& parent, const char* name, const char* summary, const std::function<int()>& action) {
    // A command's callback comes after that of a command under it.
    return parent.add_subcommand(name, summary)->callback([this, action] {
      if (!action_) action_ = action;
    });
  }

  CLI::App* add_reporting(CLI::App& parent, const char* name, const char* summary, const std::function<int()>& action) {
    CLI::App* command = add(parent, name, summary, action);
    command->add_flag("--json", json_, "Report in JSON");
    return command;
  }

  // Unlike CLI11's own binding, it tells an empty value from none.
  static CLI::Option* add_text(CLI::App* command, const char* name, std::optional<std::string>& value,
                               const char* help) {
    return command->add_option_function<std::string>(name, [&value](const std::string& text) { value = text; }, help);
  }

  void add_run() {
    CLI::App* command = add(app_, "run", "Run a program on a share of a GPU", [this] { return run(run_); });
    add_text(command, "--name", run_.name, "What ps calls the job; by default its program's name");
    add_text(command, "--sms", run_.sms, kShareHelp)->type_name("SHARE");
    add_text(command, "--gpu", run_.gpu, "A card as nvidia-smi -L lists it; by default the one with the fewest jobs")
        ->type_name("INDEX|UUID");
    command->add_option("CMD", "The program and its arguments, after --");
    command->footer(
        "The terminal, signals and exit status are CMD's own; 125 means that cotenant itself failed.\n"
        "Without --sms the scheduler chooses the share.\n\n"
        "Example: cotenant run --sms 25% -- python train.py --epochs 3");
  }

  void add_job_commands() {
    add_reporting(app_, "ps", "List jobs", [this] {
      return ps(all_, json_);
    })->add_flag("-a,--all", all_, "Those that have ended too");

    CLI::App* resizing = add_reporting(app_, "resize", "Change a running job's share",
                                       [this] { return resize(job_.value_or(""), sms_, json_); });
    add_text(resizing, "JOB", job_, kJobHelp)->required();
    resizing->add_option("--sms", sms_, std::string(kShareHelp) + "; auto leaves it to the scheduler")
        ->type_name("SHARE")
        ->required();

    add_reporting(app_, "cancel", "End jobs and all their processes, safely", [this] { return cancel(jobs_, json_); })
        ->footer("Each process gets SIGTERM, and COTENANT_GRACE (10s) to save its work before it is killed.")
        ->add_option("JOB", jobs_, kJobHelp)
        ->required();

    CLI::App* explaining =
        add_reporting(app_, "explain", "Say why each job has what it has", [this] { return explain(job_, json_); });
    add_text(explaining, "JOB", job_, kJobHelp);
  }

  void add_daemon() {
    CLI::App& daemon = *app_.add_subcommand("daemon", "Control the daemon, which otherwise starts and ends by itself");
    daemon.require_subcommand(1);
    add_reporting(daemon, "start", "Start it if it is not running", [this] { return daemon_start(json_); });
    add_reporting(daemon, "stop", "Stop it and MPS, unless jobs are running", [this] { return daemon_stop(json_); });
    add_reporting(daemon, "status", "Say whether it runs; exit 1 if not", [this] { return daemon_status(json_); });
    add_reporting(daemon, "forget", "Drop every learned profile and plan", [this] { return daemon_forget(json_); });
    add(daemon, "serve", "", daemon_serve)->group("");
    add(daemon, "inventory", "", daemon_inventory)->group("");
  }

  void add_doctor() {
    CLI::App* command = add_reporting(app_, "doctor", "Check this machine, and give the fix for what it lacks",
                                      [this] { return doctor(json_); });
    CLI::App* probe = add(*command, "probe", "", [this] { return doctor_probe(role_, meeting_place_); })->group("");
    probe->add_option("ROLE", role_)->required();
    probe->add_option("FOLDER", meeting_place_)->required();
  }

  CLI::App app_{"Runs several unmodified CUDA programs on one GPU, each on the SMs that suit it.", "cotenant"};
  std::function<int()> action_;
  RunOptions run_;
  std::optional<std::string> job_;
  std::vector<std::string> jobs_;
  std::string sms_;
  std::string meeting_place_;
  int role_ = 0;
  bool all_ = false;
  bool json_ = false;
};

}  // namespace
}  // namespace cotenant::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a mistake in the definitions above throws
  using cotenant::cli::SignalWitness;
  const std::span arguments(argv, argc);
  if (arguments.front() == SignalWitness::kProgramName) _exit(SignalWitness::serve());

  // While it is ignored no exit status can be had.
  const bool sigchld_was_ignored = std::signal(SIGCHLD, SIG_DFL) == SIG_IGN;
  return cotenant::cli::CommandLine().execute({arguments.begin() + 1, arguments.end()}, sigchld_was_ignored);
}
