#include "fixtures.h"
#include "store/store.h"

static void expect_details(const char *body, const char *expected)
{
    auto_json json_t *given = json_of(body);
    auto_json json_t *details = audit_details(given);

    expect_json(details, expected);
}

TEST(secrets_are_hidden_at_any_depth)
{
    expect_details("{'a': [{'hf_token': 'x', 'api_key': 1, 'key': 'team'}]}",
                   "{'a': [{'hf_token': 'hidden', 'api_key': 'hidden', 'key': 'team'}]}");
    expect_details("{'tokenizer': 'bpe', 'alert_webhook': null, 'env': ['A=b']}",
                   "{'tokenizer': 'bpe', 'alert_webhook': null, 'env': 'hidden'}");
    expect_details("['s3://u:p@host/m', 'https://host/m?sig=1', 'hf://org/model@main']",
                   "['hidden', 'https://host/m?hidden', 'hf://org/model@main']");
}

TEST(a_long_value_does_not_push_out_short_ones)
{
    auto_json json_t *body = json_pack("{s[] si}", "members", "gpu_quota", 8);

    for (int i = 0; i < AUDIT_MAX_DETAILS_BYTES; i++)
        json_array_append_new(json_at(body, "members"), json_string("ann"));

    auto_free char *text = json_compact(body);

    expect_details(text, "{'truncated': true, 'gpu_quota': 8}");
}

TEST(only_the_latest_entries_are_kept)
{
    const struct folder *folder = *state;
    auto_json json_t *list = json_array();
    struct audit_query all = {UNSET, UNSET, UNSET, .limit = 100};
    struct store *store;
    struct error err;

    expect_ok(store_open(folder->fd, folder->path, "state.db", &store, &err));
    for (int i = 0; i < 5; i++) {
        struct audit_entry entry = {.user = "ann", .action = "a.b", .outcome = "unknown"};

        expect_ok(store_save_audit(store, &entry, 3, &err));
        entry.outcome = "done";
        expect_ok(store_save_audit(store, &entry, 3, &err));
    }
    expect_ok(store_list_audit(store, &all, list, &err));
    assert_int_equal(json_array_size(list), 3);
    assert_int_equal(json_int_at(json_array_get(list, 0), "id"), 5);
    assert_string_equal(json_text_at(json_array_get(list, 2), "outcome"), "done");
    store_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_are_hidden_at_any_depth),
        cmocka_unit_test(a_long_value_does_not_push_out_short_ones),
        in_folder(only_the_latest_entries_are_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
