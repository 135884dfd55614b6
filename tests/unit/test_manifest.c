#include "fixtures.h"
#include "model/field.h"
#include "model/manifest/manifest.h"

#define RUN_AI "apiVersion: run.ai/v1\nkind: Workload\n"
#define GPU(members) "resources: {gpu: {" members "}}"

/* Does what `apply` does before it calls the server. `flags` is a spec as JSON. */
static int apply(struct manifests *manifests, const char *text, const char *flags,
                 struct error *err)
{
    auto_json json_t *stated = json_of(flags);
    auto_spec struct spec spec = spec_empty();

    if (spec_read(&spec, stated, NULL, err) < 0 ||
        manifests_read(manifests, "f", text, strlen(text), err) < 0 ||
        manifests_complete(manifests, &spec, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < manifests->count; i++)
        if (spec_check(&manifests->items[i].spec, SPEC_BY_PATH, err) < 0)
            return manifest_locate(&manifests->items[i], err);
    return 0;
}

/* Compares one field of each workload. */
static void expect_field(const char *text, const char *flags, const char *path,
                         const char *expected)
{
    auto_manifests struct manifests manifests = {0};
    auto_json json_t *values = json_array();
    struct error err;

    expect(apply(&manifests, text, flags, &err) == 0, "%s: %s", text, err.message);
    for (size_t i = 0; i < manifests.count; i++) {
        auto_json json_t *document = spec_to_json(&manifests.items[i].spec);

        json_array_append(values, json_at(document, path) ? json_at(document, path) : json_null());
    }
    expect_json(values, expected);
}

TEST(files_mean_what_flags_mean)
{
    static const char *const cases[][2] = {
        {GPU("type: portion, request: 0.25, limit: 1.0, scaling: elastic"),
         "--gpu 0.25 --gpu-portion-limit 1 --gpu-request-type portion"},
        {GPU("request: 50%, scaling: Elastic"), "--gpu 0.5 --gpu-portion-limit 1"},
        {GPU("request: '.5', limit: 1"), "--gpu 0.5 --gpu-portion-limit 1"},
        {GPU("request: 4 Gi, scaling: elastic"), "--gpu 4Gi --gpu-memory-limit 1Ti"},
        {GPU("limit: 8GiB, request: 4gb, type: memory"),
         "--gpu 4G --gpu-memory-limit 8Gi --gpu-request-type memory"},
        {GPU("type: migProfile, request: 1G.5gb"), "--gpu 1g.5gb --gpu-request-type migProfile"},
        {GPU("profile: 1g.5gb"), "--gpu 1g.5gb"},
        {GPU("type: whole, request: 2, limit: 2, model: A100-80GB"), "--gpu 'A100 80G:2'"},
        {GPU("type: whole, scaling: elastic"), "--gpu 1"},
        {GPU("count: 2.0, request: 0.5, scaling: fixed"), "--gpu 0.5 --gpu-devices-request 2"},
        {GPU("portionRequest: 0.5, portion-limit: 0.75"), "--gpu 0.5 --gpu-portion-limit 0.75"},
        {"resources: {gpu: l40s, cpu: 500m, memory: 4GB, disk: 10Gi, shm: auto}",
         "--gpu L40S --cpu 0.5 --memory 4G --disk 10Gi --shm auto"},
        {"spec: {ports: 8888:8888, array: 1-1000%8, backoffLimit: '3', timeout: 2h, after: 007}",
         "--port 8888:8888 --array 1-1000%8 --retries 3 --timeout 2h --after 007"},
        {"interactive: yes\nsnapshot: 'false'\nstatus: {}", "--interactive"},
        {"env: {A: 1.10, B: no, C: , D: null}", "-e A=1.10 -e B=no -e C= -e D=null"},
        {"env: [A=1, {name: B, value: 007}, {name: C}, D: 4]", "-e A=1 -e B=007 -e C= -e D=4"},
        {RUN_AI "metadata: {namespace: runai-lab, labels: {a: b}, annotations: {}}", "-p lab"},
        {"metadata: {namespace: other, project: lab}", "-p lab"},
        {"x-small: &small {cpu: 2}\nresources: {<<: *small, gpu: 1}", "--cpu 2 --gpu 1"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        auto_manifests struct manifests manifests = {0};
        auto_spec struct spec expected = spec_of(cases[i][1]);
        struct error err;

        expect_ok(apply(&manifests, cases[i][0], "{'command': ['true']}", &err));

        auto_json json_t *read = spec_to_json(&manifests.items[0].spec);
        auto_json json_t *flagged = spec_to_json(&expected);

        expect_same_json(read, flagged);
    }
}

TEST(commands_come_in_several_forms)
{
    static const char *const cases[][3] = {
        {"command: [ls, ~, null, 1.10, {base64: /w==}]",
         "[['ls', '~', 'null', '1.10', {'base64': '/w=='}]]", "[null]"},
        {"command: a | b", "[['/bin/sh', '-c', 'a | b']]", "[true]"},
        {"command: a\nargs: --lr 1", "[['/bin/sh', '-c', 'a --lr 1']]", "[true]"},
        {"args: [$x]\ncommand: >\n  a\n", "[['/bin/sh', '-c', 'a \\\"$@\\\"', 'sh', '$x']]",
         "[true]"},
        {"args: [b]\ncommand: [a]", "[['a', 'b']]", "[true]"},
        {RUN_AI "spec: {command: [a]}", "[['a']]", "[true]"},
        {RUN_AI "spec: {args: [a]}", "[['a']]", "[null]"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        expect_field(cases[i][0], "{}", "command", cases[i][1]);
        expect_field(cases[i][0], "{}", "replace_entrypoint", cases[i][2]);
    }
}

TEST(several_workloads_come_in_several_forms)
{
    expect_field(".a: 1\n---\nname: a\n---\n- name: b\n- name: c\n---\n"
                 "apiVersion: v1\nkind: List\nitems: [{metadata: {name: d}}]",
                 "{}", "name", "['a', 'b', 'c', 'd']");
}

TEST(flags_win_and_add_to_lists)
{
    expect_field("[{retries: 1}, {name: a}]", "{'retries': 2}", "retries", "[2, 2]");
    expect_field("env: [A=1, B=1]", "{'env': ['A=2', 'C=2']}", "env", "[['B=1', 'A=2', 'C=2']]");
    expect_field(GPU("type: portion, request: 0.5"), "{'resources': {'gpu': '8Gi'}}",
                 "resources.gpu",
                 "[{'count': 1, 'memory_request_bytes': 8589934592, "
                 "'view': 'slice'}]");
    expect_field(GPU("scaling: elastic"), "{'resources': {'gpu': 0.5}}",
                 "resources.gpu.portion_limit", "[1.0]");
    expect_field("command: a b", "{'command': ['c']}", "command", "[['c']]");
    expect_field("image: a", "{'image': 'b'}", "image", "['b']");
}

TEST(a_command_or_image_that_some_lack_goes_only_to_those)
{
    expect_field("[{command: [a]}, {name: b}]", "{'command': ['c']}", "command", "[['a'], ['c']]");
    expect_field("[{image: a}, {name: b}]", "{'image': 'c'}", "image", "['a', 'c']");
}

TEST(refusals_have_the_line_and_the_spelling_of_the_file)
{
    static const char *const cases[][2] = {
        {"spec:\n  resources:\n    gpu:\n      requets: 1",
         "f:4:7: unknown field \"requets\" in spec.resources.gpu. Did you mean \"request\"?"},
        {"resources:\n  memory: 512m", "f:2:11: resources.memory 512m: \"m\" would mean "
                                       "thousandths of a byte. Did you mean 512Mi?"},
        {"resources: {memory: {limit: 4}}", "resources.memory.limit 4: a number without a unit"},
        {"resources:\n  cpu: 0,5", "f:2:8: resources.cpu 0,5: a comma is ambiguous"},
        {"spec:\n  resources:\n    cpu:\n      request: 2\n      limit: 1",
         "f:5:14: spec.resources.cpu.limit 1 is below spec.resources.cpu.request 2."},
        {"name: a\n---\nspec: {workingDir: here}", "f:3:20: spec.workingDir must be an absolute"},
        {"ports:\n- 80\n- 80000\n- 81", "f:3:3: ports 80000: a port lies between"},
        {"metadata:\n  name: a b", "f:2:9: the name \"a b\" must"},
        {"workingDir: /a\nworking_dir: /b", "f:2:1: \"working_dir\" repeats what line 1 states"},
        {"command: [a]\nspec: {command: [b]}", "f:2:8: \"command\" repeats what line 1 states"},
        {"name: a\nmetadata: {name: b}", "metadata.name b: already given as a"},
        {"metadata:\n  name:\n", "f:2:8: metadata.name: this is empty"},
        {"gpus: 2", "Did you mean \"gpu\", under \"resources\"?"},
        {"node: lab1", "unknown field \"node\""},
        {"metadata: {image: a}", "It belongs under \"spec\""},
        {"resources: {limits: {}}", "as in \"memory: {limit: 4Gi}\""},
        {"resources: {network: {}}", "The fields are gpu, cpu, memory"},
        {"resources:\n  gpu:0.5", "f:2:3: resources gpu:0.5: expected fields, indented"},
        {"array: [1, 2]", "f:1:8: array: write the indexes without brackets"},
        {"- {name: a, after: b}\n- {name: b, after: c}\n- {name: c, after: a}",
         "f:3:20: after a: that one in turn comes after c"},
        {"replicas: 1\nkind: Pod", "f:2:7: kind Pod: expected Workload, Target, Config or List"},
        {"apiVersion: run.ai/v2", "expected gpuslice/v1 or run.ai/v1"},
        {"kind: List", "needs a list of \"items\""},
        {"name:a", "a space after each colon"},
        {"# nothing", "f holds no workload"},
        {"spec: 1", "spec 1: expected fields"},
        {"command:\n- echo a: b", "f:2:3: command: expected text. Put it in quotes"},
        {"command: [a]\nargs: b c", "one argument or several"},
        {"env: [{name: A, valueFrom: {}}]", "unknown field \"valueFrom\" in env"},
        {"timeout_ms: 2h", "take \"_ms\" off the key"},
        {GPU("type: A100"), "goes in \"model\""},
        {GPU("type: portion, request: 8Gi"), "resources.gpu.request 8Gi: unknown unit"},
        {GPU("type: whole, request: 0.5"), "whole GPUs are counted"},
        {GPU("request: 1, limit: 0.5"), "whole GPUs are counted"},
        {GPU("request: 1, limit: 2"), "are fixed"},
        {GPU("request: 0.5, limit: 8Gi"), "do not mix"},
        {GPU("request: 0.5, limit: 0.75, scaling: fixed"), "contradicts a limit"},
        {GPU("request: 0.5, scaling: yes"), "expected elastic or fixed"},
        {GPU("request: 1g.5gb, scaling: elastic"), "f:1:45: a MIG instance has a fixed size"},
        {GPU("scaling: elastic"), "starts from a request"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        auto_manifests struct manifests manifests = {0};
        struct error err;

        expect_refusal(apply(&manifests, cases[i][0], "{}", &err), cases[i][0], cases[i][1]);
    }
}

TEST(a_flag_at_odds_with_a_file_is_named_as_a_flag)
{
    auto_manifests struct manifests manifests = {0};
    struct error err;

    expect_refusal(
        apply(&manifests, "resources:\n  cpu: {limit: 1}", "{'resources': {'cpu': 2}}", &err),
        "--cpu 2", "f:2:16: resources.cpu.limit 1 is below --cpu-request 2.");
}

TEST(the_number_of_workloads_is_bounded)
{
    auto_manifests struct manifests manifests = {0};
    auto_buf struct buf text = {0};
    struct error err;

    for (int i = 0; i <= MANIFEST_MAX_WORKLOADS; i++)
        buf_puts(&text, "- name: a\n");
    expect_refusal(apply(&manifests, text.data, "{}", &err), "many", "f:1001:3: too many");
}

static char *random_value(uint64_t *seed, const struct field *field)
{
    /* Some that a field takes, and some that YAML would take for something else. */
    static const char *const words[] = {
        "train",    "no",        "null",     "1.10",
        "007",      "8888:8888", "1-1000%8", "/a b",
        "/a:/b:ro", "A=~",       "A=x: y",   "1g.5gb",
        "A100",     "<<",        "a #b",     "A=\xc2\x85\xe2\x80\xa8",
        "~"};
    size_t n_choices = 0;

    switch (field->kind) {
    case FIELD_TEXT:
    case FIELD_LIST:
        return random_below(seed, 3) ? xstrdup(random_item(seed, words)) : random_text(seed, 20);
    case FIELD_CHOICE:
        while (n_choices < ARRAY_LEN(field->choices) && field->choices[n_choices])
            n_choices++;
        return xstrdup(field->choices[random_below(seed, (int64_t)n_choices)]);
    case FIELD_BYTES:
        return xasprintf("%dKi", (int)random_below(seed, 1 << 30));
    case FIELD_CPU:
    case FIELD_PORTION:
        return xasprintf("%dm", (int)random_below(seed, 1001));
    default:
        return xasprintf("%d", (int)random_below(seed, 20));
    }
}

/* Sets fields at random, and keeps each one that the check takes. */
static struct spec random_spec(uint64_t *seed)
{
    struct spec spec = spec_empty();
    struct error err;

    strv_add(&spec.command, "true");
    for (int i = 0; i < 60; i++) {
        const struct field *field = &spec_fields[random_below(seed, (int64_t)spec_n_fields)];
        auto_free char *text = random_value(seed, field);
        auto_spec struct spec changed = spec_copy(&spec);

        if (field->unlisted || field_set_text(field, &changed, text, &err) < 0)
            continue;

        auto_spec struct spec checked = spec_copy(&changed);

        if (spec_check(&checked, SPEC_BY_PATH, &err) == 0) {
            spec_clear(&spec);
            spec = spec_copy(&changed);
        }
    }
    expect_ok(spec_check(&spec, SPEC_BY_PATH, &err));
    return spec;
}

static json_t *shown(const struct spec *spec)
{
    json_t *document = json_object();

    spec_show(spec, document);
    if (text_equal(spec->image, SPEC_NO_IMAGE))
        json_put(document, "image", json_null());
    if (text_equal(spec->config, SPEC_NO_CONFIG))
        json_put(document, "config", json_null());
    json_put(document, "terminal", json_boolean(spec->takes_input && spec->terminal.output));
    return document;
}

TEST(a_printed_workload_gives_the_same_spec_again)
{
    for (uint64_t round = 1; round <= 300; round++) {
        uint64_t seed = round;
        auto_workload struct workload *workload = workload_of(17, "bert", "");

        spec_clear(&workload->spec);
        workload->spec = random_spec(&seed);
        workload_start(workload);

        auto_json json_t *view = workload_to_json(workload), *expected = shown(&workload->spec);
        auto_json json_t *manifest = manifest_of_workload(view);
        auto_free char *text = round % 3 ? document_to_yaml(manifest) : json_compact(manifest);
        auto_manifests struct manifests again = {0};
        struct error err;

        expect(apply(&again, text, "{}", &err) == 0, "%s\n%s", text, err.message);

        auto_json json_t *actual = shown(&again.items[0].spec);

        expect_same_json(actual, expected);
    }
}

TEST(a_damaged_file_is_read_or_refused_with_its_name)
{
    static const char *const samples[] = {
        RUN_AI "metadata: &m {name: a}\nspec:\n  <<: *m\n  command: a\n  args: [b, ~]\n  env:\n"
               "  - {name: A, value: \"1\"}\n  resources:\n    gpu: {type: portion, request: .5, "
               "limit: 1, scaling: elastic}\n    memory: 4Gi\n---\n- name: b\n",
        "{\"kind\": \"List\", \"items\": [{\"id\": 1, \"command\": [\"\\u00e9\", {\"base64\": "
        "\"/w==\"}], \"env\": {\"A\": null}, \"resources\": {\"gpu\": {\"request\": 2}}}]}"};
    uint64_t seed = 1;

    for (int round = 0; round < 5000; round++) {
        auto_free char *text = xstrdup(random_item(&seed, samples));
        auto_manifests struct manifests manifests = {0};
        int64_t length = (int64_t)strlen(text);
        struct error err;

        for (int64_t n = random_below(&seed, 3); n >= 0; n--)
            text[random_below(&seed, length)] =
                (char)(round % 4 ? text[random_below(&seed, length)] : random_below(&seed, 256));
        if (apply(&manifests, text, "{}", &err) < 0)
            expect(err.refused && err.message[0] == 'f', "%s: %s", text, err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_mean_what_flags_mean),
        cmocka_unit_test(commands_come_in_several_forms),
        cmocka_unit_test(several_workloads_come_in_several_forms),
        cmocka_unit_test(flags_win_and_add_to_lists),
        cmocka_unit_test(a_command_or_image_that_some_lack_goes_only_to_those),
        cmocka_unit_test(refusals_have_the_line_and_the_spelling_of_the_file),
        cmocka_unit_test(a_flag_at_odds_with_a_file_is_named_as_a_flag),
        cmocka_unit_test(the_number_of_workloads_is_bounded),
        cmocka_unit_test(a_printed_workload_gives_the_same_spec_again),
        cmocka_unit_test(a_damaged_file_is_read_or_refused_with_its_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
