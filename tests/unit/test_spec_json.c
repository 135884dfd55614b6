#include "fixtures.h"
#include "model/field.h"
#include "model/inherited.h"

static int read_and_check(struct spec *spec, const json_t *document, struct error *err)
{
    if (spec_read(spec, document, workload_status_keys, err) < 0)
        return error_result(err);
    if (!spec->command.count)
        strv_add(&spec->command, "true");
    return spec_check(spec, SPEC_BY_PATH, err);
}

static void expect_same_spec(const struct spec *a, const struct spec *b)
{
    auto_json json_t *first = spec_to_json(a), *second = spec_to_json(b);

    expect_same_json(first, second);
}

TEST(documents_mean_what_flags_mean)
{
    static const char *const cases[][2] = {
        {"{'resources': {'gpu': 'A100:2'}}", "--gpu A100:2"},
        {"{'resources': {'gpu': 0.25}}", "--gpu 0.25"},
        {"{'resources': {'gpu': 2}}", "--gpu 2"},
        {"{'resources': {'gpu': {'count': 2, 'model': 'a100'}}}", "--gpu A100:2"},
        {"{'resources': {'gpu': {'portion_request': '25%'}}}", "--gpu 0.25"},
        {"{'resources': {'gpu': {'memory_request': '8Gi'}}}", "--gpu 8Gi"},
        {"{'resources': {'cpu': {'request': '500m', 'limit': 1.5}}}", "--cpu 0.5 --cpu-limit 1.5"},
        {"{'resources': {'cpu': {'request_millis': 2, 'limit_millis': null}}}", "--cpu 2m"},
        {"{'resources': {'memory': {'request': 1e9}}}", "--memory 1G"},
        {"{'resources': {'cpu': 2, 'memory': '4Gi', 'disk': '1G', 'shm': 'auto'}}",
         "--cpu 2 --memory 4Gi --disk 1G --shm auto"},
        {"{'ports': 8888, 'after': [7, 'a'], 'env': 'A=1'}", "--port 8888 --after 7,a -e A=1"},
        {"{'retries': '2.0', 'snapshot': 'True', 'array': 3}", "--retries 2 --snapshot --array 3"},
        {"{'grace_period': '1m', 'env': ['A=1'], 'resources': null}", "--grace-period 60 -e A=1"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        auto_json json_t *document = json_of(cases[i][0]);
        auto_spec struct spec spec = spec_empty(), expected = spec_of(cases[i][1]);
        struct error err;

        expect_ok(read_and_check(&spec, document, &err));
        expect_same_spec(&spec, &expected);
    }
}

TEST(refusals_name_the_path)
{
    static const char *const cases[][2] = {
        {"[]", "JSON object"},
        {"{'comand': []}", "unknown field \"comand\". Did you mean \"command\"?"},
        {"{'resources': {'cpu': {'requets': 1}}}",
         "unknown field \"requets\" in resources.cpu. Did you mean \"request\"?"},
        {"{'resources': {'gpus': 1}}", "in resources. Did you mean \"gpu\"?"},
        {"{'resources': {'gpu': {'portion_limt': 1}}}", "Did you mean \"portion_limit\"?"},
        {"{'zebra': null}", "unknown field \"zebra\"."},
        {"{'': 1}", "unknown field"},
        {"{'resources.gpu': 1}", "unknown field"},
        {"{'resources': {'id': 1}}", "unknown field"},
        {"{'resources': 4}", "resources: expected an object"},
        {"{'name': 1.10}", "name: expected a string"},
        {"{'resources': {'memory': 4}}", "resources.memory: a number without a unit"},
        {"{'command': ['sleep', 1.10]}", "command: expected a list of strings"},
        {"{'command': ['']}", "the command is empty"},
        {"{'suffix': 1}", "true or false"},
        {"{'type': 'batch'}", "type: expected training"},
        {"{'resources': {'gpu': true}}", "resources.gpu: expected"},
        {"{'resources': {'gpu': {'count': 1.5}}}", "resources.gpu.count: expected a whole"},
        {"{'resources': {'gpu': {'count': -1}}}", "negative"},
        {"{'resources': {'gpu': {'model': ''}}}", "1 to 63"},
        {"{'resources': {'cpu': {'request_millis': 9223372036854775807}}}", "too large"},
        {"{'resources': {'cpu': {'request': 1, 'request_millis': 5}}}", "already given"},
        {"{'resources': {'cpu': {'request': 2, 'limit': 1}}}", "resources.cpu.limit_millis"},
        {"{'terminal': {'rows': 65536}}", "terminal.rows: the most is"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        auto_json json_t *document = json_of(cases[i][0]);
        auto_spec struct spec spec = spec_empty();
        struct error err;

        expect_refusal(read_and_check(&spec, document, &err), cases[i][0], cases[i][1]);
    }
}

TEST(a_command_in_one_string_is_a_line_for_the_shell)
{
    auto_json json_t *document = json_of("{'command': 'a | b'}");
    auto_spec struct spec spec = spec_empty();
    struct error err;

    expect_ok(spec_read(&spec, document, NULL, &err));
    assert_string_equal(spec.shell_line, "a | b");
    assert_int_equal(spec.command.count, 0);
}

TEST(a_refusal_says_which_field_is_at_fault)
{
    static const char *const cases[][2] = {
        {"{'resources': {'cpu': {'limit': 'many'}}}", "resources.cpu.limit_millis"},
        {"{'resources': {'memory': '512m'}}", "resources.memory.request_bytes"},
        {"{'resources': {'gpus': 1}}", "resources.gpus"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        auto_json json_t *document = json_of(cases[i][0]);
        auto_spec struct spec spec = spec_empty();
        struct error err;

        assert_true(spec_read(&spec, document, NULL, &err) < 0);
        assert_string_equal(err.field, cases[i][1]);
    }
}

static struct spec through_text(const struct spec *spec)
{
    auto_json json_t *written = spec_to_json(spec), *parsed = NULL;
    auto_free char *text = json_compact(written);
    struct spec back = spec_empty();
    struct error err;

    expect_ok(json_parse(text, strlen(text), &parsed, &err));
    expect_ok(spec_read(&back, parsed, NULL, &err));
    return back;
}

/* Goes by the table, so that a new field is covered too. */
TEST(each_field_survives_json)
{
    static const char *const samples[] = {
        [FIELD_SWITCH] = "",       [FIELD_TEXT] = "a\xff b", [FIELD_LIST] = "\"\n\xfe",
        [FIELD_COUNT] = "3",       [FIELD_CPU] = "1001m",    [FIELD_BYTES] = "1152921504606846975",
        [FIELD_PORTION] = "0.333", [FIELD_PERCENT] = "90%",  [FIELD_DURATION] = "1d1ms"};

    for (const struct field *field = spec_fields; field < spec_fields + spec_n_fields; field++) {
        const char *text = field->holds_json             ? "{\"a\":[1,\"2\"]}"
                           : field->kind == FIELD_CHOICE ? field->choices[0]
                                                         : samples[field->kind];
        auto_spec struct spec spec = spec_empty();
        struct error err;

        if (!text)
            continue;
        expect_ok(field_set_text(field, &spec, text, &err));

        auto_spec struct spec back = through_text(&spec);
        const void *before = field_slot(field, &spec), *after = field_slot(field, &back);

        if (field->kind == FIELD_TEXT)
            assert_string_equal(*(char *const *)after, text);
        else if (field->kind == FIELD_LIST)
            assert_string_equal(((const struct strv *)after)->items[0], text);
        else if (field->kind == FIELD_SWITCH)
            assert_true(*(const bool *)after);
        else
            assert_int_equal(*(const int64_t *)after, *(const int64_t *)before);
        expect_same_spec(&back, &spec);
    }
}

TEST(no_portion_is_changed_by_floating_point)
{
    for (int64_t thousandths = 1; thousandths <= 1000; thousandths++) {
        auto_spec struct spec spec = spec_empty();

        spec.resources.gpu.portion.request = thousandths;

        auto_spec struct spec back = through_text(&spec);

        assert_int_equal(back.resources.gpu.portion.request, thousandths);
    }
}

/* The command line checks a spec, and the server checks it again. */
TEST(any_accepted_mix_of_flags_is_accepted_again_unchanged)
{
    static const char *const flags[] = {"--gpu 0",
                                        "--gpu 2",
                                        "--gpu 0.25",
                                        "--gpu 8Gi",
                                        "--gpu a100",
                                        "--gpu 1g.5gb",
                                        "--gpu-portion-limit 0.5",
                                        "--gpu-portion-request 1",
                                        "--gpu-memory-limit 9Gi",
                                        "--gpu-request-type portion",
                                        "--gpu-request-type memory",
                                        "--gpu-request-type migProfile"};
    int n_accepted = 0;

    for (unsigned mix = 0; mix < 1U << ARRAY_LEN(flags); mix++) {
        auto_buf struct buf line = {0};
        auto_spec struct spec spec = spec_empty();
        struct error err;

        for (size_t i = 0; i < ARRAY_LEN(flags); i++)
            if (mix >> i & 1)
                buf_join(&line, " ", flags[i]);
        if (spec_from_flags(&spec, buf_text(&line), &err) < 0)
            continue;

        auto_spec struct spec back = through_text(&spec);
        const struct gpu_request *gpu = &spec.resources.gpu;
        int kinds = (gpu->portion.request != UNSET) + (gpu->memory_bytes.request != UNSET) +
                    (gpu->mig_profile != NULL);

        assert_int_equal(kinds, gpu->count > 0);
        expect_ok(spec_check(&back, SPEC_BY_PATH, &err));
        expect_same_spec(&back, &spec);
        n_accepted++;
    }
    assert_true(n_accepted > 50);
}

TEST(a_workload_shows_the_documented_keys_and_can_be_submitted_again)
{
    static const char *const expected[][2] = {
        {"id", "17"},
        {"name", "'bert'"},
        {"project", "'default'"},
        {"owner", "'alice'"},
        {"type", "'training'"},
        {"state", "'Running'"},
        {"reason", "''"},
        {"message", "''"},
        {"exit_code", "null"},
        {"attempt", "1"},
        {"alerts", "[]"},
        {"resources.cpu", "{'request_millis': 2000, 'limit_millis': null}"},
        {"resources.memory", "{'request_bytes': 4294967296, 'limit_bytes': null}"},
        {"resources.gpu.count", "1"},
        {"resources.gpu.model", "'A100'"},
        {"resources.gpu.portion_request", "0.25"},
        {"resources.gpu.portion_limit", "0.25"},
        {"created_at", "'2023-11-14T22:13:20.000Z'"},
    };
    auto_workload struct workload *workload =
        workload_of(17, "bert", "--gpu A100:0.25 --cpu 2 --memory 4Gi");
    auto_spec struct spec again = spec_empty();
    struct error err;

    workload_start(workload);

    auto_json json_t *document = workload_to_json(workload);
    const json_t *gpu = json_array_get(json_at(document, "gpus"), 0);

    for (size_t i = 0; i < ARRAY_LEN(expected); i++)
        expect_json(json_at(document, expected[i][0]), expected[i][1]);
    assert_string_equal(json_text_at(gpu, "node"), "lab1");
    assert_string_equal(json_text_at(gpu, "uuid"), "GPU-1234");
    assert_int_equal(json_int_at(gpu, "index"), 3);
    assert_int_equal(json_int_at(gpu, "request_mib"), 10110);
    expect_ok(read_and_check(&again, document, &err));
    assert_string_equal(gpu_request_summary(&again.resources.gpu).text, "A100:0.25");
}

TEST(what_is_inherited_is_checked_and_survives_json)
{
    static const char *const refused[] = {
        "[]",       "{'umask': 512}",         "{'umask': '022'}",
        "{'x': 1}", "{'environment': 'A=1'}", "{'max_open_files': -2}"};
    auto_json json_t *document = json_of("{'environment': ['A=1'], 'umask': 0, "
                                         "'max_stack_bytes': 9223372036854775807}");
    struct inherited inherited;
    struct error err;

    expect_ok(inherited_read(&inherited, document, &err));

    auto_json json_t *back = inherited_to_json(&inherited);

    inherited_clear(&inherited);
    expect_same_json(back, document);
    for (size_t i = 0; i < ARRAY_LEN(refused); i++) {
        auto_json json_t *bad = json_of(refused[i]);

        expect_refusal(inherited_read(&inherited, bad, &err), refused[i], "inherit");
        inherited_clear(&inherited);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(documents_mean_what_flags_mean),
        cmocka_unit_test(refusals_name_the_path),
        cmocka_unit_test(a_command_in_one_string_is_a_line_for_the_shell),
        cmocka_unit_test(a_refusal_says_which_field_is_at_fault),
        cmocka_unit_test(each_field_survives_json),
        cmocka_unit_test(no_portion_is_changed_by_floating_point),
        cmocka_unit_test(any_accepted_mix_of_flags_is_accepted_again_unchanged),
        cmocka_unit_test(a_workload_shows_the_documented_keys_and_can_be_submitted_again),
        cmocka_unit_test(what_is_inherited_is_checked_and_survives_json),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
