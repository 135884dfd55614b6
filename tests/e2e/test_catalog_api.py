"""Targets and configs, through NVIDIA's own client."""

import json

import pytest
from nemo_microservices import BadRequestError, ConflictError, NotFoundError, PermissionDeniedError

from support.nemo import customization

LORA = {"training_type": "sft", "finetuning_type": "lora", "num_gpus": 1, "micro_batch_size": 1}
FULL = LORA | {"finetuning_type": "all_weights", "num_gpus": 8, "tensor_parallel_size": 4}


@pytest.fixture
def admin(served):
    return customization(served.user("boss", "--admin"))


def test_a_target_and_its_config_outlive_a_restart(served, admin):
    target = admin.targets.create(
        name="llama@2.0", namespace="meta", num_parameters=8_000_000_000, precision="bf16-mixed"
    )
    assert (target.base_model, target.enabled, target.status) == ("llama@2.0", True, "ready")
    made = admin.configs.create(
        name="llama@v1.0.0+A100",
        namespace="meta",
        target="meta/llama@2.0",
        max_seq_length=4096,
        training_options=[LORA, FULL],
    )
    assert "sft/all_weights cannot run here" in made.warning_message
    served.gs("server", "stop")
    served.process.wait()
    served.start()
    config = admin.configs.retrieve("llama@v1.0.0+A100", namespace="meta")
    assert config.target == target
    assert [(o.data_parallel_size, o.runnable) for o in config.training_options] == [
        (1, True),
        (2, False),
    ]
    assert list(admin.configs.list()) == [config]


def fill(admin):
    for name, size, enabled in ("tiny", 10**6, True), ("huge", 10**11, False), ("mid", 10**9, True):
        admin.targets.create(
            name=name,
            namespace="meta",
            num_parameters=size,
            precision="bf16",
            enabled=enabled,
            base_model=f"base/{name}",
        )
    for namespace, name, target, options in (
        ("default", "c+1", "tiny", [LORA]),
        ("default", "a", "huge", [LORA | {"training_type": "dpo"}, FULL]),
        ("team", "b", "meta/mid", [LORA, FULL]),
    ):
        admin.configs.create(
            name=name,
            namespace=namespace,
            target=target,
            max_seq_length=8,
            training_options=options,
        )


def names(entries):
    return [entry.name for entry in entries]


def test_paging_and_sorting(admin):
    fill(admin)
    page = admin.configs.list(page=2, page_size=2, sort="name")
    assert names(page.data) == ["c+1"]
    assert page.pagination.to_dict() == {
        "page": 2,
        "page_size": 2,
        "current_page_size": 1,
        "total_pages": 2,
        "total_results": 3,
    }
    for sort, order in {
        "name": ["a", "b", "c+1"],
        "num_parameters": ["c+1", "b", "a"],
        "target_enabled": ["a", "b", "c+1"],
    }.items():
        assert names(admin.configs.list(page_size=1, sort=sort)) == order
        assert names(admin.configs.list(page_size=2, sort=f"-{sort}")) == order[::-1]
    admin.configs.update("a", namespace="default", description="new")
    for listing, field in (
        (admin.targets, "created_at"),
        (admin.configs, "created_at"),
        (admin.configs, "updated_at"),
    ):
        times = [getattr(entry, field) for entry in listing.list(page_size=2, sort=f"-{field}")]
        assert times == sorted(times, reverse=True) and len(times) == 3 and times[0] > times[-1]


def test_filters(admin):
    fill(admin)
    for wanted, found in (
        ({"name": "c+1"}, ["c+1"]),
        ({"name": "team/b"}, ["b"]),
        ({"namespace": "default"}, ["a", "c+1"]),
        ({"training_type": "dpo"}, ["a"]),
        ({"training_type": "sft", "finetuning_type": "lora"}, ["b", "c+1"]),
        ({"target_name": "mid"}, ["b"]),
        ({"target_name": "meta/mid"}, ["b"]),
        ({"target_base_model": "base/tiny"}, ["c+1"]),
        ({"target_enabled": False}, ["a"]),
        ({"target_enabled": True, "namespace": "team"}, ["b"]),
        ({"name": "nothing"}, []),
    ):
        assert names(admin.configs.list(filter=wanted, sort="name", page_size=1)) == found, wanted
    for wanted, found in (
        ({"enabled": False}, {"huge"}),
        ({"base_model": "base/mid"}, {"mid"}),
        ({"name": "tiny", "namespace": "meta", "status": "ready"}, {"tiny"}),
        ({"status": "failed"}, set()),
    ):
        assert set(names(admin.targets.list(filter=wanted))) == found, wanted


def test_an_update_merges_as_the_client_says(admin):
    pod = {"node_selectors": {"disk": "nvme"}, "tolerations": [{"key": "a", "operator": "Exists"}]}
    made = admin.configs.create(
        name="c", max_seq_length=8, training_options=[LORA, FULL], pod_spec=pod, description="old"
    )
    config = admin.configs.update(
        "c",
        namespace="default",
        max_seq_length=16,
        pod_spec={"node_selectors": {"zone": "b"}, "annotations": {"a": "b"}},
        training_options=[LORA | {"finetuning_type": "all_weights", "num_gpus": 4}],
        add_training_options=[LORA | {"training_type": "dpo"}],
        remove_training_options=[{"training_type": "sft", "finetuning_type": "lora"}],
    )
    assert [
        (o.training_type, o.num_gpus, o.tensor_parallel_size) for o in config.training_options
    ] == [("sft", 4, 4), ("dpo", 1, 1)]
    assert config.pod_spec.node_selectors == {"zone": "b"}
    assert config.pod_spec.tolerations == made.pod_spec.tolerations
    assert (config.max_seq_length, config.description) == (16, "old")
    assert made.created_at == config.created_at < config.updated_at
    assert config.pod_spec.annotations == {"a": "b"}
    with pytest.raises(BadRequestError, match="dpo/lora already"):
        admin.configs.update(
            "c",
            namespace="default",
            description="lost",
            add_training_options=[LORA | {"training_type": "dpo"}],
        )
    assert admin.configs.retrieve("c", namespace="default").description == "old"


def test_a_target_within_a_config_is_made_with_it_or_not_at_all(admin):
    target = {"name": "t", "num_parameters": 5, "precision": "fp32"}
    with pytest.raises(BadRequestError, match="do not divide"):
        admin.configs.create(
            target=target, max_seq_length=8, training_options=[FULL | {"num_gpus": 2}]
        )
    assert names(admin.targets.list()) == []
    first = admin.configs.create(target=target, max_seq_length=8, training_options=[LORA])
    second = admin.configs.create(target=target, max_seq_length=8, training_options=[LORA])
    assert first.target == second.target and first.name != second.name
    with pytest.raises(ConflictError, match="differs"):
        admin.configs.create(
            target=target | {"precision": "int8"}, max_seq_length=8, training_options=[LORA]
        )


def test_deleting_and_disabling(admin):
    fill(admin)
    with pytest.raises(ConflictError, match="in use by the configs c\\+1"):
        admin.targets.delete("tiny", namespace="meta")
    assert admin.targets.update("tiny", namespace="meta", enabled=False).enabled is False
    config = admin.configs.retrieve("c+1", namespace="default")
    assert (config.runnable, config.reason) == (False, "the target tiny is disabled.")
    admin.configs.delete("c+1", namespace="default")
    admin.targets.delete("tiny", namespace="meta")
    with pytest.raises(NotFoundError):
        admin.targets.retrieve("tiny", namespace="meta")
    with pytest.raises(NotFoundError):
        admin.configs.delete("b", namespace="default")
    with pytest.raises(ConflictError, match="already"):
        admin.targets.create(name="mid", namespace="meta", num_parameters=1, precision="bf16")


def test_everyone_reads_and_admins_changes_are_logged(served, admin):
    served.gs("config", "create", "small", "--gpu", "0.25")
    user = customization(served.user("ann"))
    admin.targets.create(name="t", namespace="meta", num_parameters=1, precision="bf16")
    assert names(user.configs.list()) == ["small"] and names(user.targets.list()) == ["t"]
    for attempt in (
        lambda: user.configs.create(max_seq_length=8, training_options=[LORA]),
        lambda: user.configs.update("small", namespace="default", description="mine"),
        lambda: user.configs.delete("small", namespace="default"),
        lambda: user.targets.create(num_parameters=1, precision="bf16"),
        lambda: user.targets.update("t", namespace="meta", enabled=False),
        lambda: user.targets.delete("t", namespace="meta"),
    ):
        with pytest.raises(PermissionDeniedError):
            attempt()
    admin.configs.update("small", namespace="default", description="ours")
    admin.targets.delete("t", namespace="meta")
    entries = reversed(served.gs.json("audit", "--user", "boss"))
    assert [(e["action"], e["subject"], e["outcome"]) for e in entries] == [
        ("target.create", "meta/t", "done"),
        ("config.update", "default/small", "done"),
        ("target.delete", "meta/t", "done"),
    ]


def affinity(*terms):
    required = {"nodeSelectorTerms": [{"matchExpressions": term} for term in terms]}
    return {"node_affinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def one_of(key, *values):
    return {"key": key, "operator": "In", "values": values}


def test_kubernetes_objects_become_selectors_and_tolerations(served, admin):
    gs = served.gs
    node = gs.json("node", "list")[0]["name"]
    gs("node", "label", node, "zone=b", "rank=5")
    gs("node", "taint", node, "team=nlp:NoSchedule")
    toleration = {"key": "team", "operator": "Equal", "value": "nlp", "effect": "NoSchedule"}
    above = {"key": "rank", "operator": "Gt", "values": ["4"]}
    absent = {"key": "old", "operator": "DoesNotExist"}
    for name, pod, selectors in (
        (
            "all",
            affinity([one_of("zone", "a", "b"), above, absent]),
            ["zone in (a,b)", "rank>4", "!old"],
        ),
        ("any", affinity([one_of("zone", "a")], [one_of("zone", "b")]), ["zone in (a,b)"]),
    ):
        pod |= {"tolerations": [toleration]}
        admin.configs.create(name=name, max_seq_length=8, training_options=[LORA], pod_spec=pod)
        job = gs.submit(name, "--config", name, "--dry-run")
        assert (job["node_selectors"], job["tolerations"]) == (selectors, ["team=nlp:NoSchedule"])


def test_bad_requests_name_their_cause(gs):
    def option(**fields):
        return {"training_options": [LORA | fields]}

    gs("server", "start")
    deep = {}
    for _ in range(30):
        deep = {"a": deep}
    for body, status, words in (
        ([], 400, "must be a JSON object"),
        ({"name": "a/b"}, 400, "name: "),
        ({"name": "x" * 256}, 400, "1 to 255"),
        ({"max_seq_lenght": 1}, 400, 'Did you mean "max_seq_length"'),
        ({"target": "nothing"}, 422, "there is no target nothing"),
        ({"target": {"name": "t"}}, 400, "num_parameters: this is required"),
        (option(num_gpus=1.5), 400, "training_options[0].num_gpus: expected a whole number"),
        (option(num_gpus=None), 400, "num_gpus: this is required"),
        (option(training_type="rl"), 400, "sft, dpo, distillation or grpo"),
        (option(num_gpus=2, resources={"gpu": "1g.5gb"}), 400, "one MIG instance"),
        (option(resources={"gpu": 2}), 400, "contradicts the count of 2"),
        (option(expert_model_parallel_size=2), 400, "does not divide"),
        ({"training_options": [LORA, LORA]}, 400, "sft/lora is given twice"),
        ({"resources": {"memory": "lots"}}, 400, "resources: memory"),
        ({"image": "two words"}, 400, "image: "),
        ({"command": [""]}, 400, "the command is empty"),
        ({"node_selectors": {"a": "b,c=d"}}, 400, "is no value"),
        ({"node_selectors": {}, "nodeSelectors": {}}, 400, "another spelling"),
        ({"tolerations": [{"value": "x"}]}, 400, "must be Exists"),
        ({"pod_spec": affinity([one_of("a")])}, 400, "one value or more"),
        ({"pod_spec": affinity([one_of("a", "b")], [one_of("c", "d")])}, 400, "a config for each"),
        ({"custom_fields": deep}, 400, "nested more than"),
        ({"description": "x" * 200_000}, 413, "128 KiB"),
    ):
        reply = gs.request("POST", "/v1/customization/configs", body)
        assert reply.status == status and words in json.loads(reply.body)["detail"], reply.body
    for query in "page=0", "page_size=1001", "sort=size", "filter[nmae]=a", "filter[enabled]=2":
        assert gs.request("GET", f"/v1/customization/configs?{query}").status == 400
    assert gs.json("config", "list") == []
