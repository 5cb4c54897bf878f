#include "client/vtctl/grammar.h"

#include <ranges>

#include "client/vtctl/spec_templates.h"
#include "client/vtctl/verbs.h"
#include "common/job_state.h"
#include "common/rpc.h"
#include "common/status.h"

namespace vtrain::vtctl {
namespace {

constexpr const char* kFooter = R"help(Examples:
  vtctl init autoencoder && vtctl run job.yaml
  vtctl watch "$(vtctl submit job.yaml)"
  vtctl COMMAND --help

Environment (flags beat it, and it beats the context):
  VT_SERVER, VT_CONTEXT, VT_TOKEN, VT_CA_FILE, VT_TLS=1, VT_INSECURE=1, VT_CONFIG, NO_COLOR

Exit codes:
  0        Done; for run, watch and wait, the job succeeded
  1        An error, or the job failed or was cancelled
  100-127  A mistake in the command line
  130      Interrupted)help";

using ClientAction = absl::Status (*)(const Arguments&, const client::JobClient&);

Action OnServer(ClientAction action) {
  return [action](const Arguments& arguments) -> absl::Status {
    VT_ASSIGN_OR_RETURN(const client::JobClient client, Connect(arguments));
    return action(arguments, client);
  };
}

void AddCommonFlags(CLI::App& app, Arguments& arguments) {
  client::ConnectionFlags& flags = arguments.connection;
  app.add_option("--format", arguments.format, "text, or Protobuf's JSON form")
      ->check(CLI::IsMember({"text", "json"}));
  app.add_option(
         "--server", flags.given.server,
         absl::StrCat("The coordinator; else VT_SERVER, the context's, or ", kDefaultServerAddress))
      ->type_name("HOST:PORT");
  app.add_option("--context", flags.context, "Use this context, not the current one")
      ->type_name(kContextType);
  app.add_option("--token-file", flags.given.token_file, "A file that holds your token")
      ->type_name(kFileType);
  app.add_flag("--tls", flags.given.tls, "Use TLS, and trust the system's authorities");
  app.add_option("--ca-file", flags.given.ca_file, "Use TLS, and trust this PEM certificate")
      ->type_name(kFileType);
  app.add_flag("--insecure", flags.insecure, "Let the token leave this machine without TLS");
}

void AddStartVerbs(const Verbs& verbs, Arguments& arguments) {
  CLI::App& init =
      verbs.Add({"init", "Write a commented job spec", {"autoencoder", "autoencoder vae.yaml"}},
                Locally(Init));
  const auto recipes = std::views::keys(SpecTemplates());
  init.add_option("RECIPE", arguments.recipe, "What the job trains")
      ->check(CLI::IsMember(std::vector(recipes.begin(), recipes.end())))
      ->required();
  init.add_option("SPEC", arguments.spec_file, "The file to create")
      ->type_name(kFileType)
      ->capture_default_str();

  CLI::App& run =
      verbs.Add({"run",
                 "Run or resume a job to its end, on this machine unless --server or --context is "
                 "given; Ctrl-C saves and stops",
                 {"job.yaml", "job.yaml --set train.steps=500 --context lab"}},
                Run);
  CLI::App& submit = verbs.Add(
      {"submit",
       "Queue a job and print its id",
       {"job.yaml --set priority=10", "job.yaml --dry-run", "job.yaml --request-id nightly-42"}},
      OnServer(Submit));
  for (CLI::App* verb : {&run, &submit}) {
    verb->add_option("SPEC", arguments.spec_file, "The job spec, in YAML or JSON")
        ->type_name(kFileType)
        ->required();
    verb->add_option("--set", arguments.overrides, "Override one value, as in train.steps=500")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
  }
  submit.add_flag("--dry-run", arguments.submit.validate_only,
                  "Have the server check the job, and print its full spec; queue nothing");
  submit.add_option("--request-id", arguments.submit.request_id,
                    "A second submission with this id prints the first one's job");
}

void AddViewVerbs(const Verbs& verbs, Arguments& arguments) {
  CLI::App& list = verbs.Add({"list",
                              "List jobs, newest first",
                              {"--mine --state queued,running", "--name 'vae-*' --limit 5"}},
                             OnServer(List));
  std::vector<std::string> states;
  for (int state = v1::JOB_STATE_QUEUED; state <= v1::JobState_MAX; ++state) {
    states.push_back(StateName(static_cast<v1::JobState>(state)));
  }
  list.add_option("--state", arguments.states, "Only jobs in these states, with commas between")
      ->check(CLI::IsMember(states))
      ->delimiter(',')
      ->allow_extra_args(false);
  CLI::Option* owner = list.add_option("--owner", arguments.list.owner, "Only this user's jobs");
  list.add_flag("--mine", arguments.mine, "Only your own jobs")->excludes(owner);
  list.add_option("--name", arguments.list.name, "Only names that match, with *, ? and [...]");
  list.add_option("--limit", arguments.list.limit, "At most this many")->check(AtLeast(1));

  verbs.AddOnJob({"get",
                  "Show a job, why it waits, and what its workers do",
                  {"my-vae", "3fa8 --format json"}},
                 OnServer(Get));
  verbs
      .AddOnJob({"watch",
                 "Follow a job to its end; exit 0 if it succeeds",
                 {"my-vae", "my-vae --format json --after 1200"}},
                OnServer(Watch))
      .add_option("--after", arguments.after_cursor, "Start after the event with this cursor")
      ->check(AtLeast(0));
  verbs.AddOnJob({"wait",
                  "Wait for a job's end; exit 0 if it succeeds",
                  {"my-vae && vtctl download my-vae final"}},
                 OnServer(Wait));
  CLI::App& logs = verbs.AddOnJob(
      {"logs", "Print a worker's log", {"my-vae -f --tail 20", "my-vae --rank 1 --attempt 2"}},
      OnServer(Logs));
  logs.add_option("--rank", arguments.rank, "The worker; by default 0")->check(AtLeast(0));
  logs.add_option("--attempt", arguments.attempt, "By default the newest")->check(AtLeast(1));
  logs.add_option("--tail", arguments.tail_lines, "Only this many last lines")->check(AtLeast(1));
  logs.add_flag("-f,--follow", arguments.follow, "Go on, through restarts, until the job ends");
  verbs.Add({"cluster", "Show the slots, who uses them, and who you are", {"", "--context lab"}},
            OnServer(Cluster));
}

void AddControlVerbs(const Verbs& verbs, Arguments& arguments) {
  verbs.AddOnJob({"save", "Have a running job save a checkpoint and go on", {"my-vae"}},
                 OnServer(Save));
  verbs.AddOnJob({"pause", "Have a job save a checkpoint and give up its slots", {"my-vae"}},
                 OnServer(Pause));
  verbs.AddOnJob({"resume", "Return a paused job to the queue", {"my-vae"}}, OnServer(Resume));
  verbs
      .AddOnJob({"priority", "Change a job's priority", {"my-vae 10", "my-vae -5"}},
                OnServer(Priority))
      .add_option("N", arguments.priority, "A higher one starts first, and preempts a lower")
      ->check(CLI::Range(-100, 100))
      ->required();
  verbs.AddOnJob({"cancel", "Have a job save a checkpoint and stop", {"my-vae"}}, OnServer(Cancel));
  verbs.AddOnJob({"delete", "Forget a finished job; its run folder stays", {"my-vae"}},
                 OnServer(Delete));
}

void AddResultVerbs(const Verbs& verbs, Arguments& arguments) {
  CLI::App& metrics = verbs.AddOnJob({"metrics",
                                      "Show metrics by step, as means over ranges of steps",
                                      {"my-vae", "my-vae lr grad_norm --from 1000 --points 50"}},
                                     OnServer(Metrics));
  metrics.add_option("METRIC", arguments.metrics, "By default loss and val/*, or in JSON all");
  metrics.add_option("--from", arguments.first_step, "The first step")->check(AtLeast(0));
  metrics.add_option("--to", arguments.last_step, "The last step")->check(AtLeast(1));
  metrics.add_option("--points", arguments.points, "At most this many for each metric")
      ->check(CLI::Range(1, 5000))
      ->capture_default_str();
  verbs.AddOnJob({"checkpoints", "List a job's checkpoints", {"my-vae"}}, OnServer(Checkpoints));
  verbs
      .AddOnJob({"files", "List the files of a job's run folder", {"my-vae", "my-vae samples"}},
                OnServer(Files))
      .add_option("PATH", arguments.path, "Only this file or folder of it");

  CLI::App& download = verbs.AddOnJob({"download",
                                       "Copy a file or folder out of a job's run folder",
                                       {"my-vae final models/vae", "my-vae metrics.jsonl"}},
                                      Download);
  download.add_option("PATH", arguments.path, "As `files` lists it, or . for all")->required();
  download.add_option("DEST", arguments.destination, "A new name, or a folder to put it in")
      ->type_name(kFileType);

  CLI::App& exporting = verbs.Add({"export",
                                   "Turn a local checkpoint into a model folder",
                                   {"runs/my-vae model --weights ema"}},
                                  Locally(Export));
  exporting.add_option("CHECKPOINT", arguments.path, "A checkpoint, or a run for its newest")
      ->type_name(kFileType)
      ->required();
  exporting.add_option("FOLDER", arguments.destination, "The folder to create")
      ->type_name(kFileType)
      ->required();
  exporting.add_option("--weights", arguments.weights, "By default, as the run's spec says")
      ->check(CLI::IsMember({"live", "ema"}));
  exporting
      .add_option("--latent-clips", arguments.latent_clips,
                  "Training clips on which the latents' statistics are measured")
      ->check(CLI::NonNegativeNumber);
  exporting
      .add_option("--lora-format", arguments.lora_formats, "In place of the run's; may be repeated")
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"comfyui", "diffusers", "kohya", "merged", "peft"}));
}

void AddSettingsVerbs(const Verbs& verbs, Grammar& grammar) {
  Arguments& arguments = grammar.arguments;
  constexpr const char* kLab = "lab --server gpu1:7070 --ca-file ca.pem --token-stdin";
  const Verbs contexts(
      grammar, verbs.Add({"context", "Keep servers and their tokens by name", {"list", "use lab"}}),
      "COMMANDS");
  CLI::App& add = contexts.Add(
      {"add", "Store --server, --tls, --ca-file and a token or --token-file under a name", {kLab}},
      AddContext);
  add.add_option("NAME", arguments.context, "The new context's name")->required();
  add.add_flag("--token-stdin", arguments.token_stdin, "Ask for a token, or read it from a pipe");
  for (CLI::App* verb :
       {&contexts.Add({"use", "Make a context the current one", {"lab"}}, Locally(UseContext)),
        &contexts.Add({"remove", "Forget a context", {"lab"}}, Locally(RemoveContext))}) {
    verb->add_option("NAME", arguments.context)->type_name(kContextType)->required();
  }
  contexts.Add({"list", "List the contexts, without their tokens", {""}}, Locally(ListContexts));

  verbs
      .Add({"completion",
            "Print a shell's script that completes commands, flags and jobs",
            {"bash > ~/.local/share/bash-completion/completions/vtctl",
             "zsh > \"${fpath[1]}/_vtctl\"", "fish > ~/.config/fish/completions/vtctl.fish"}},
           Locally(CompletionScript))
      .add_option("SHELL", arguments.shell)
      ->check(CLI::IsMember({"bash", "zsh", "fish"}))
      ->required();
}

}  // namespace

Grammar::Grammar(const std::string& version) : app("Runs and follows vtrain jobs.", "vtctl") {
  app.get_formatter()->enable_footer_formatting(false);
  app.set_version_flag("--version", version);
  app.require_subcommand(0, 1);
  app.fallthrough();
  AddCommonFlags(app, arguments);
  AddStartVerbs({*this, app, "START"}, arguments);
  AddDataVerbs({*this, app, "START"}, *this);
  AddViewVerbs({*this, app, "VIEW"}, arguments);
  AddControlVerbs({*this, app, "CONTROL"}, arguments);
  AddResultVerbs({*this, app, "RESULTS"}, arguments);
  AddReconstructVerb({*this, app, "RESULTS"});
  AddSampleVerb({*this, app, "RESULTS"});
  AddSettingsVerbs({*this, app, "SETTINGS"}, *this);
  app.footer(kFooter);
}

std::vector<std::string> VerbsOf(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::App* verb : app.get_subcommands({})) names.push_back(verb->get_name());
  return names;
}

}  // namespace vtrain::vtctl
