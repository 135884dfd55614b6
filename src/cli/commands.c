/* Every command, with its help. */
#include "cli/command.h"

#define ANY SIZE_MAX

const struct command commands[] = {
    {"run", command_run, "[NAME] [flags] -- COMMAND...", "Run a job in the foreground",
     "The job gets this terminal, folder and environment, and `run` ends with its status.\n"
     "Ctrl-C interrupts it. Closing the terminal leaves it running.\n\n"
     "Or run a Python pipeline, each of whose tasks gets its own resources:\n"
     "  gpuslice run [-p PROJECT] [-o FORMAT] [-q] [--detach] FILE.py [TASK] [--ARGUMENT "
     "VALUE]...\n"
     "That uses python3, or GPUSLICE_PYTHON. For a file's tasks: gpuslice run FILE.py --help",
     "gpuslice run --gpu 0.25 -- python train.py\n"
     "gpuslice run --gpu 8Gi --cpu 4 --memory 16Gi -- python eval.py\n"
     "gpuslice run --gpu A100:2 -- torchrun --nproc-per-node 2 train.py\n"
     "gpuslice run pipeline.py main --epochs 3",
     TAKES_SPEC | TAKES_OUTPUT | TAKES_QUIET | EXITS_AS_JOB, 0, 1},
    {"submit", command_submit, "NAME [flags] [-- COMMAND...]", "Queue a job, and return at once",
     "It starts as soon as there is room: without an image, in this folder with this environment.",
     "gpuslice submit bert --gpu 0.5 -- python train.py\n"
     "gpuslice submit sweep --suffix --gpu 25% -e LR=0.01 -- python train.py\n"
     "gpuslice submit grid --array 1-100%8 --after prepare --snapshot -- python fit.py\n"
     "gpuslice submit nb --gpu 0.1 --interactive --port 8888 --image jupyter/base-notebook\n"
     "gpuslice submit big --gpu \"A100 80G:4\" --dry-run -o yaml -- ./train.sh",
     TAKES_SPEC | TAKES_OUTPUT | TAKES_QUIET, 1, 1},
    {"apply", command_apply, "-f FILE [flags] [-- COMMAND...]",
     "Submit the workloads, or save the configs, in YAML or JSON files",
     "Either all of them are accepted, or none is. A flag wins over the files, but a command or\n"
     "image that some workloads lack is for those alone.",
     "gpuslice apply -f jobs.yaml\n"
     "gpuslice apply -f examples/catalog/targets.yaml -f examples/catalog/h100.yaml\n"
     "gpuslice apply -f elastic.yaml --image pytorch/pytorch -- python train.py",
     TAKES_FILES | TAKES_SPEC | TAKES_OUTPUT | TAKES_QUIET},
    {"list", command_list, "[PATTERN] [flags]", "Show the jobs that are waiting or running", NULL,
     "gpuslice list\n"
     "gpuslice list --show-resources\n"
     "gpuslice list 'sweep-*' --all -o json",
     TAKES_PROJECT | TAKES_ALL | TAKES_OUTPUT | TAKES_QUIET, 0, 1, list_flags},
    {"top", command_top, "[NAME] [flags]", "Watch what the GPUs and jobs use, or one job's history",
     "It is live on a terminal, where q quits. Piped, or for a finished job, it prints once.",
     "gpuslice top\n"
     "gpuslice top bert\n"
     "gpuslice top bert --attempt 1 -o json",
     TAKES_PROJECT | TAKES_OUTPUT, 0, 1, top_flags},
    {"ui", command_ui, "[flags]", "Open the dashboard in a browser, signed in",
     "It also prints a link, which is good once and for 5 minutes, and the line for using it over "
     "SSH.",
     "gpuslice ui\n"
     "gpuslice ui --no-browser --port 9470",
     TAKES_OUTPUT, .flags = ui_flags},
    {"describe project", command_describe_project, "NAME [flags]",
     "Show a project's quota, use and fair share", NULL, "gpuslice describe project vision",
     TAKES_OUTPUT, 1, 1},
    {"describe", command_describe, "NAME [flags]", "Show one job, and why it waits or failed",
     "A name means its latest run. An id means that very run.",
     "gpuslice describe bert\n"
     "gpuslice describe 17 -o yaml",
     TAKES_PROJECT | TAKES_OUTPUT, 1, 1},
    {"get workload", command_get_workload, "[NAME] [flags]",
     "Print a workload in a form that `apply` takes", NULL,
     "gpuslice get workload bert -o yaml > bert.yaml", TAKES_ALL | TAKES_OUTPUT | TAKES_PROJECT, 0,
     1},
    {"export", command_export, "NAME [flags]", "Print the Kubernetes manifests that run a workload",
     NULL, "gpuslice export bert > bert-pod.yaml", TAKES_OUTPUT | TAKES_PROJECT, 1, 1},
    {"get node", command_get_node, "[NODE] [flags]", "Show a machine, and who is on its GPUs", NULL,
     "gpuslice get node lab1 --show-workloads", TAKES_OUTPUT, 0, 1, node_flags},
    {"logs", command_logs, "NAME [flags]", "Print a job's output", NULL,
     "gpuslice logs -f bert\n"
     "gpuslice logs 'sweep[7]' --attempt 1 --tail 20",
     TAKES_FOLLOW | TAKES_PROJECT, 1, 1},
    {"exec", command_exec, "NAME [flags] [-- COMMAND...]",
     "Run a command, or a shell, inside a running job",
     "It shares the job's GPU, limits and environment, and `exec` ends with its status.",
     "gpuslice exec notebook\n"
     "gpuslice exec bert -- nvidia-smi",
     TAKES_COMMAND | TAKES_PROJECT | EXITS_AS_JOB, 1, 1},
    {"attach", command_attach, "NAME [flags]", "Connect this terminal to a running job",
     "Ctrl-] detaches, and leaves the job running.", "gpuslice attach notebook",
     TAKES_PROJECT | TAKES_QUIET | EXITS_AS_JOB, 1, 1},
    {"wait", command_wait, "NAME... [flags]", "Wait for jobs to finish",
     "Ends with the status of the first of them that failed, or with 124 if time ran out.",
     "gpuslice wait bert\n"
     "gpuslice wait 'sweep-*' --timeout 2h",
     TAKES_PROJECT | TAKES_TIMEOUT | TAKES_OUTPUT | TAKES_QUIET | EXITS_AS_JOB, 1, ANY},
    {"update", command_update, "NAME [flags]", "Change a job's resources, even as it runs",
     "A running job keeps running if its card has room. What you do not state stays as it is.",
     "gpuslice update bert --gpu-portion-request 0.5\n"
     "gpuslice update bert --config large\n"
     "gpuslice update bert --gpu 2 --restart",
     TAKES_PROJECT | TAKES_RESOURCES | TAKES_OUTPUT, 1, 1},
    {"suspend", command_suspend, "NAME... [flags]",
     "End jobs' processes, and free their resources for now",
     "The processes are ended as by `cancel`, not frozen: what they have not saved is lost.",
     "gpuslice suspend notebook", TAKES_PROJECT | TAKES_NO_WAIT | TAKES_OUTPUT | TAKES_QUIET, 1,
     ANY},
    {"resume", command_resume, "NAME... [flags]", "Queue suspended jobs again",
     "Their commands start from the beginning.", "gpuslice resume notebook",
     TAKES_PROJECT | TAKES_OUTPUT | TAKES_QUIET, 1, ANY},
    {"cancel", command_cancel, "NAME... [flags]", "Stop jobs, and keep their logs",
     "Every process of the job gets SIGTERM and, after the grace period, SIGKILL.",
     "gpuslice cancel bert\n"
     "gpuslice cancel 'sweep-*' --no-wait",
     TAKES_PROJECT | TAKES_NO_WAIT | TAKES_OUTPUT | TAKES_QUIET, 1, ANY},
    {"delete", command_delete, "NAME... [flags]", "Stop jobs, and remove them with their logs",
     "A name means its latest run. A pattern means every run that matches.",
     "gpuslice delete bert\n"
     "gpuslice delete 'sweep-*'",
     TAKES_PROJECT | TAKES_OUTPUT | TAKES_QUIET, 1, ANY},
    {"cluster-info", command_cluster_info, "[flags]", "Show the GPUs, and how much is booked", NULL,
     "gpuslice cluster-info\n"
     "gpuslice cluster-info --show-gpu-allocation\n"
     "GPUSLICE_SIMULATE=A100:2 gpuslice cluster-info",
     TAKES_OUTPUT, .flags = cluster_flags},
    {"advise", command_advise, "NAME [flags]", "Say what a job should ask for, from its runs",
     "`submit --auto-size` applies it, and tries again with more if need be.",
     "gpuslice advise bert\n"
     "gpuslice advise bert -o json",
     TAKES_PROJECT | TAKES_OUTPUT, 1, 1},
    {"estimate", command_estimate, "[CONFIG] [flags]",
     "Work out a model's GPU memory before its first run",
     "CONFIG is a Hugging Face config.json, its folder, or - for stdin. It needs no server.",
     "gpuslice estimate --params 110M --gpu A10\n"
     "gpuslice estimate config.json --mode lora --batch-size 4 --sequence-length 2048\n"
     "gpuslice estimate --params 110M --method rule-of-thumb",
     TAKES_OUTPUT, 0, 1, estimate_flags},
    {"report", command_report, "[flags]", "Show the GPU-hours that were booked, used and wasted",
     "A job uses the larger of its parts of a card's memory and of its time, up to what it booked.",
     "gpuslice report\n"
     "gpuslice report --since 7d --by user --price 2.50 --price H100=4.10\n"
     "gpuslice report --since 2026-11-01 --until 2026-12-01 --by project,day -o csv",
     .flags = report_flags},
    {"metrics", command_metrics, "[flags]", "Print or serve the metrics, for Prometheus",
     "--listen asks for no password, and shows the names of jobs, users and projects.\n"
     "Neither it nor --file starts a server.",
     "gpuslice metrics\n"
     "gpuslice metrics --listen 9477\n"
     "gpuslice metrics --file /var/lib/prometheus/node-exporter/gpuslice.prom",
     TAKES_OUTPUT, .flags = metrics_flags},
    {"simulate", command_simulate, "--nodes FILE --tasks FILE [flags]",
     "Try a list of tasks on a list of nodes",
     "It needs no server and runs nothing. The files are those of Alibaba's 2023 GPU trace, or\n"
     "your own with the same columns. Tasks may also have gpu_spec, and for --replay they need\n"
     "creation_time and deletion_time, in seconds.",
     "gpuslice simulate --nodes nodes.csv --tasks tasks.csv --in-order --placements out.csv\n"
     "gpuslice simulate --nodes nodes.csv --tasks tasks.csv --inflate 1.3 --seeds 10\n"
     "gpuslice simulate --nodes nodes.csv --tasks tasks.csv --replay",
     TAKES_OUTPUT, .flags = simulate_flags},
    {"doctor", command_doctor, "[flags]", "Check this machine, and say what is enforced",
     "--gpu runs a few short jobs, and deletes them. It changes no setting of the card, and\n"
     "takes no memory from other jobs. Ends with 1 if a check fails.",
     "gpuslice doctor\n"
     "gpuslice doctor --gpu -o json",
     TAKES_GPU_TEST | TAKES_PROJECT | TAKES_OUTPUT},
    {"project create", command_project_create, "NAME [flags]", "Make a project",
     "Its quota comes out of that of the project `default`. Others may borrow it while it is idle.",
     "gpuslice project create vision --gpu-quota 2.5 --gpu-limit 4 --members ann,ben\n"
     "gpuslice project create class --gpu-quota 2 --configs-only --default-config small\n"
     "gpuslice project create nlp --gpu-quota 4 --weight 2 --default-image pytorch/pytorch",
     TAKES_PROJECT_FIELDS | TAKES_CONSENT | TAKES_OUTPUT, 1, 1},
    {"project list", command_project_list, "[flags]", "Show the projects", NULL,
     "gpuslice project list", TAKES_OUTPUT},
    {"project update", command_project_update, "NAME [flags]", "Change a project",
     "The value `none` takes a rule back. If running jobs would lose their quota, it asks first.",
     "gpuslice project update vision --gpu-quota 4 --add-member cy\n"
     "gpuslice project update default --default-image python:3.12",
     TAKES_PROJECT_FIELDS | TAKES_CONSENT | TAKES_OUTPUT, 1, 1},
    {"project delete", command_project_delete, "NAME [flags]",
     "Remove a project that has no unfinished workloads", NULL, "gpuslice project delete vision",
     TAKES_OUTPUT, 1, 1},
    {"project use", command_project_use, "NAME [flags]",
     "Choose the project for your commands without --project", NULL, "gpuslice project use vision",
     TAKES_OUTPUT, 1, 1},
    {"config create", command_catalog_create, "NAME [flags] [-- COMMAND...]",
     "Offer a shape of job, for --config and fine-tuning",
     "The image and the command are for jobs that name none. With training options, they are the\n"
     "trainer. NAME may be NAMESPACE/NAME. `apply -f` takes every field, from a file.",
     "gpuslice config create small --gpu 0.25 --cpu 2 --memory 8Gi\n"
     "gpuslice config create slice --gpu H100:1g.10gb --toleration team=vision\n"
     "gpuslice config create llama --target llama-8b --option sft/lora,num_gpus=1 -- ./tune.sh",
     TAKES_SHAPE | TAKES_OUTPUT, 1, 1, config_flags},
    {"config list", command_catalog_list, "[flags]", "Show the configs, and which cannot run here",
     NULL,
     "gpuslice config list\n"
     "gpuslice config list --runnable --target llama-8b",
     TAKES_OUTPUT, .flags = config_list_flags},
    {"config describe", command_catalog_describe, "NAME [flags]", "Show what a config gives a job",
     "`apply -f` takes what -o prints.", "gpuslice config describe small -o yaml", TAKES_OUTPUT, 1,
     1},
    {"config update", command_catalog_update, "NAME [flags] [-- COMMAND...]",
     "Change a config, for new jobs",
     "What you do not state stays as it is. Selectors, tolerations, variables and volumes are "
     "each\n"
     "replaced as a whole.",
     "gpuslice config update small --memory 12Gi\n"
     "gpuslice config update llama --option sft/all_weights,num_gpus=8,tensor_parallel_size=4\n"
     "gpuslice config update slice --unset tolerations",
     TAKES_SHAPE | TAKES_EDITS | TAKES_OUTPUT, 1, 1, config_flags},
    {"config delete", command_catalog_delete, "NAME... [flags]",
     "Remove configs, and leave their jobs as they are", NULL, "gpuslice config delete small",
     TAKES_OUTPUT, 1, ANY},
    {"config request", command_config_request, "NAME [flags] [-- COMMAND...]",
     "Ask the admins for a new config", "It takes the flags of `config create`.",
     "gpuslice config request wide --gpu 0.5 --memory 32Gi --reason \"batches of 64 need 18Gi\"",
     TAKES_SHAPE | TAKES_REASON | TAKES_OUTPUT, 1, 1, config_flags},
    {"config requests", command_config_requests, "[REQUEST] [flags]",
     "Show your requests for configs, or for an admin all",
     "With a request's id, or its config's name, it shows all of that one.",
     "gpuslice config requests --pending\n"
     "gpuslice config requests wide",
     TAKES_OUTPUT, 0, 1, config_requests_flags},
    {"config approve", command_config_answer, "REQUEST [flags] [-- COMMAND...]",
     "Make the config that a user asked for",
     "Flags change it first, as in `config update`. Every user can then run it.",
     "gpuslice config approve 7\n"
     "gpuslice config approve wide --memory 24Gi -m \"24Gi is what we can spare\"",
     TAKES_SHAPE | TAKES_EDITS | TAKES_MESSAGE | TAKES_NEW_NAME | TAKES_OUTPUT, 1, 1, config_flags},
    {"config decline", command_config_answer, "REQUEST [flags]", "Turn down a request for a config",
     NULL, "gpuslice config decline 7 -m \"use large\"", TAKES_MESSAGE | TAKES_OUTPUT, 1, 1},
    {"config withdraw", command_config_answer, "REQUEST [flags]",
     "Take back your request for a config", NULL, "gpuslice config withdraw wide",
     TAKES_MESSAGE | TAKES_OUTPUT, 1, 1},
    {"target create", command_catalog_create, "NAME --params COUNT --precision TYPE [flags]",
     "Name a model that can be fine-tuned",
     "Nothing is downloaded: the trainer gets the path or the URI. NAME may be NAMESPACE/NAME.",
     "gpuslice target create llama-8b --params 8B --precision bf16 --model-path /models/llama-8b",
     TAKES_OUTPUT, 1, 1, target_flags},
    {"target list", command_catalog_list, "[flags]", "Show the targets", NULL,
     "gpuslice target list", TAKES_OUTPUT, .flags = target_list_flags},
    {"target describe", command_catalog_describe, "NAME [flags]", "Show one target",
     "`apply -f` takes what -o prints.", "gpuslice target describe llama-8b", TAKES_OUTPUT, 1, 1},
    {"target update", command_catalog_update, "NAME [flags]", "Change a target, for new jobs", NULL,
     "gpuslice target update llama-8b --disable", TAKES_EDITS | TAKES_OUTPUT, 1, 1, target_flags},
    {"target delete", command_catalog_delete, "NAME... [flags]",
     "Remove targets that no config names", "The model's files stay.",
     "gpuslice target delete llama-8b", TAKES_OUTPUT, 1, ANY},
    {"node list", command_node_list, "[flags]", "Show the machines and their GPUs", NULL,
     "gpuslice node list -o json", TAKES_OUTPUT},
    {"node exclude", command_node_exclude, "GPU... [flags]", "Give no new work to these GPUs",
     "Name a GPU by its index, as NODE:INDEX, or by its UUID. Jobs that run on it go on.",
     "gpuslice node exclude 0\n"
     "gpuslice node exclude lab1:2 lab1:3",
     TAKES_OUTPUT, 1, ANY},
    {"node include", command_node_include, "GPU... [flags]", "Use excluded GPUs again", NULL,
     "gpuslice node include 0", TAKES_OUTPUT, 1, ANY},
    {"node label", command_node_label, "NODE KEY=VALUE... [flags]",
     "Label a node, for --node-selector", "KEY- removes a label.",
     "gpuslice node label lab1 disk=nvme", TAKES_OUTPUT, 2, ANY},
    {"node taint", command_node_taint, "NODE KEY[=VALUE]:EFFECT... [flags]",
     "Keep a node for jobs with a --toleration",
     "The effect is NoSchedule, PreferNoSchedule or NoExecute, which also stops running "
     "jobs.\nKEY- removes a taint.",
     "gpuslice node taint lab1 team=vision:NoSchedule\n"
     "gpuslice node taint lab1 team-",
     TAKES_CONSENT | TAKES_OUTPUT, 2, ANY},
    {"audit", command_audit, "[flags]", "Show what admins have done, the latest first", NULL,
     "gpuslice audit\n"
     "gpuslice audit --since 7d --action project --user ann\n"
     "gpuslice audit --limit 100000 -o json > audit.json",
     TAKES_OUTPUT, .flags = audit_flags},
    {"webhook status", command_webhook_status, "[flags]", "Show how alerts are being delivered",
     "`gpuslice server set alert-webhook URL` says where they go.", "gpuslice webhook status",
     TAKES_OUTPUT},
    {"webhook test", command_webhook_test, "[flags]", "Send a test message to the alert webhook",
     "Ends with 1 if the receiver does not take it.", "gpuslice webhook test", TAKES_OUTPUT},
    {"token create", command_token_create, "[flags]",
     "Make a token for remote access, and print it",
     "It is shown this once. On a personal server, whoever has one can run code as you.",
     "gpuslice token create --expires 30d\n"
     "gpuslice token create --user ann --admin --note laptop",
     TAKES_OUTPUT, .flags = token_flags},
    {"token list", command_token_list, "[flags]", "Show your tokens, or for an admin all", NULL,
     "gpuslice token list", TAKES_OUTPUT},
    {"token delete", command_token_delete, "ID...", "Revoke tokens",
     "A whole token serves as its id.", "gpuslice token delete 1f0c9a7e", 0, 1, ANY},
    {"server settings", command_server_settings, "[flags]", "Show the server's settings", NULL,
     "gpuslice server settings", TAKES_OUTPUT},
    {"server set", command_server_set, "SETTING VALUE [flags]",
     "Change a setting, for running jobs too",
     "`gpuslice server settings` lists them. The value - is read from stdin, which keeps a secret\n"
     "out of the list of processes and the shell's history.",
     "gpuslice server set compute-shares fair\n"
     "gpuslice server set loan-grace 5s\n"
     "gpuslice server set alert-webhook - < slack-url.txt",
     TAKES_OUTPUT, 1, 2},
    {"server start", command_server_start, "[flags]",
     "Start the server if need be, and show its status",
     "Other commands start it too. None starts a system server.", "gpuslice server start -o json",
     TAKES_OUTPUT},
    {"server status", command_server_status, "[flags]", "Say whether the server is running",
     "Ends with 1 if it is not. This and `server stop` never start it.",
     "gpuslice server status -o json", TAKES_OUTPUT},
    {"server stop", command_server_stop, "[flags]", "Stop the server, and leave jobs running",
     "The next command starts it again, and it picks the jobs up.", "gpuslice server stop",
     TAKES_OUTPUT},
    {"server backup", command_server_backup, "FILE [flags]",
     "Save the server's state as a tar archive, while jobs run",
     "FILE may be a folder, for a file that is named after the time, or - for stdout. It holds\n"
     "secrets. To restore it, stop the server and unpack it into an empty state folder.",
     "gpuslice server backup /backups\n"
     "gpuslice server backup - | gzip > gpuslice.tar.gz",
     TAKES_OUTPUT, 1, 1},
    {"server run", command_server_run, "", "Run the server in the foreground",
     "Only needed for Kubernetes, or under a service manager: the first command starts a server by "
     "itself.",
     "GPUSLICE_HOME=/data/gpuslice gpuslice server run\n"
     "sudo gpuslice server run --system\n"
     "gpuslice server run --listen :8443 --tls-cert chain.pem --tls-key key.pem\n"
     "gpuslice server run --kubeconfig ~/.kube/config --image registry.example.org/gpuslice",
     TAKES_DETACHED, .flags = server_run_flags},
    {"login", command_login, "URL [flags]", "Send your commands to a server on another machine",
     "It asks for a token, checks it, and keeps it. GPUSLICE_URL and GPUSLICE_TOKEN do the "
     "same\nwithout keeping anything.",
     "gpuslice login https://gpus.example.org:8443\n"
     "ssh gpus gpuslice token create | gpuslice login gpus:8443 --ca-file gpus.pem",
     TAKES_OUTPUT, 1, 1, login_flags},
    {"logout", command_logout, "", "Forget that server and its token", NULL, "gpuslice logout"},
    {"completion", command_completion, "bash|zsh|fish", "Print a shell's script for completion",
     "It completes commands, flags, and the names of jobs, projects and configs, and never starts\n"
     "a server. The .deb and `cmake --install` put the same scripts in place.",
     "source <(gpuslice completion bash)\n"
     "source <(gpuslice completion zsh)\n"
     "gpuslice completion fish | source",
     0, 1, 1},
};

const size_t n_commands = ARRAY_LEN(commands);
