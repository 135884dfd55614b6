#include "fixtures.h"
#include "model/outcome.h"
#include "store/store.h"

#define auto_store __attribute__((cleanup(close_store)))

static void close_store(struct store **store)
{
    store_close(*store);
}

static struct store *opened(const struct folder *folder)
{
    struct store *store;
    struct error err;

    expect_ok(store_open(folder->fd, folder->path, "state.db", &store, &err));
    return store;
}

static void reopen(struct store **store, const struct folder *folder)
{
    store_close(*store);
    *store = opened(folder);
}

static void save(struct store *store, const struct workload *workload)
{
    struct error err;

    expect_ok(store_begin(store, &err));
    expect_ok(store_end(store, store_save(store, workload, &err), &err));
}

static void save_new(struct store *store, int64_t id, const char *name, bool finished)
{
    auto_workload struct workload *workload = workload_of(id, name, "");

    replace_string(&workload->series, xstrndup(name, strcspn(name, "-")));
    if (finished) {
        workload_set_state(workload, STATE_CANCELLED, NULL, NULL);
        workload->finished_ms = 1;
    }
    save(store, workload);
}

static void expect_stored(struct store *store, const struct workload *saved)
{
    auto_workload struct workload *loaded = NULL;
    struct error err;

    expect_ok(store_load(store, saved->id, &loaded, &err));

    auto_json json_t *shown = workload_to_json(loaded), *shown_before = workload_to_json(saved);
    auto_json json_t *spec = spec_to_json(&loaded->spec), *spec_before = spec_to_json(&saved->spec);

    expect_same_json(shown, shown_before);
    expect_same_json(spec, spec_before);
    assert_int_equal(loaded->cancel_requested, saved->cancel_requested);
    assert_int_equal(loaded->restart_requested, saved->restart_requested);
    for (size_t i = 0; i < saved->n_attempts; i++) {
        assert_string_equal(loaded->attempts[i].epoch, saved->attempts[i].epoch);
        assert_int_equal(loaded->attempts[i].placed_ms, saved->attempts[i].placed_ms);
        assert_int_equal(loaded->attempts[i].pid, saved->attempts[i].pid);
        assert_int_equal(loaded->attempts[i].signal, saved->attempts[i].signal);
    }
}

static struct word listed(struct store *store, struct store_query query)
{
    auto_free int64_t *ids = NULL;
    struct word text = {""};
    struct error err;
    size_t count;

    expect_ok(store_list(store, &query, &ids, &count, &err));
    for (size_t i = 0; i < count; i++)
        text = word_format("%s%s%jd", text.text, i ? " " : "", ids[i]);
    return text;
}

TEST(every_field_survives_at_every_stage)
{
    auto_store struct store *store = opened(*state);
    auto_workload struct workload *workload =
        workload_of(7, "bert-7",
                    "--gpu A100:0.25 --gpu-portion-limit 0.75 --gpu-view card --cpu 1500m "
                    "--cpu-limit 3 --memory 1.5G --memory-limit 1Ti -e A=\xff --working-dir /\xfe "
                    "--grace-period 0");
    struct outcome outcome = {OUTCOME_EXITED, true,        .exit_code = 143, 15,
                              1700000009000,  .n_gpus = 1, {{GIB}}};

    workload->parent_id = 3;
    replace_string(&workload->series, xstrdup("bert"));
    workload->spec.terminal = (struct terminal){true, false, true, 24, 80};
    strv_add(&workload->spec.command, "'); DROP TABLE workloads; --");
    strv_add(&workload->spec.command, "");
    save(store, workload);
    expect_stored(store, workload);

    for (int number = 1; number <= 3; number++) {
        workload_set_state(workload, STATE_PENDING, NULL, NULL);
        workload_start(workload);
        workload_attempt(workload)->epoch[0] = (char)('0' + number);
        workload_attempt(workload)->members[0].gpus[0].whole = number == 2;
        save(store, workload);
        expect_stored(store, workload);
    }
    workload->simulated = workload->cancel_requested = workload->restart_requested = true;
    workload->alerts = json_of("[{'kind': 'Reclaimed'}]");
    workload->snapshot_dir = xstrdup("/code/\xff");
    workload->array_index = 0;
    workload->n_failures = 2;
    outcome_apply(&outcome, workload);
    save(store, workload);
    reopen(&store, *state);
    expect_stored(store, workload);
}

TEST(a_failure_rolls_the_whole_transaction_back)
{
    auto_store struct store *store = opened(*state);
    auto_workload struct workload *workload = workload_of(1, "a", ""), *loaded = NULL;
    auto_json json_t *inherited = json_object();
    struct error err;

    workload_start(workload);
    expect_ok(store_begin(store, &err));
    expect_ok(store_save(store, workload, &err));

    int failure = store_save_inherited(store, 99, inherited, &err);

    assert_true(failure < 0);
    assert_int_equal(store_end(store, failure, &err), failure);
    assert_int_equal(store_load(store, 1, &loaded, &err), -ENOENT);
    workload_drop_attempt(workload);
    workload_set_state(workload, STATE_PENDING, NULL, NULL);
    save(store, workload);
    expect_stored(store, workload);
}

TEST(an_id_is_never_used_again)
{
    auto_store struct store *store = opened(*state);
    struct error err;
    int64_t id;

    expect_ok(store_last_id(store, &id, &err));
    assert_int_equal(id, 0);
    save_new(store, 1, "a", true);
    save_new(store, 2, "b", true);
    expect_ok(store_delete(store, 2, &err));
    expect_ok(store_delete(store, 1, &err));
    reopen(&store, *state);
    expect_ok(store_last_id(store, &id, &err));
    assert_int_equal(id, 2);
    assert_string_equal(listed(store, (struct store_query){.limit = -1}).text, "");
}

TEST(an_inherited_environment_is_erased_when_its_workload_ends)
{
    auto_store struct store *store = opened(*state);
    auto_workload struct workload *workload = workload_of(1, "a", "");
    auto_json json_t *inherited = json_of("{'environment': ['TOKEN=hunter2']}");
    auto_json json_t *before = NULL, *after = NULL;
    struct error err;

    save(store, workload);
    expect_ok(store_save_inherited(store, 1, inherited, &err));
    reopen(&store, *state);
    expect_ok(store_load_inherited(store, 1, &before, &err));
    expect_same_json(before, inherited);
    workload_set_state(workload, STATE_CANCELLED, NULL, NULL);
    save(store, workload);
    expect_ok(store_load_inherited(store, 1, &after, &err));
    assert_null(after);
    store_close(take_ptr(&store));

    auto_buf struct buf file = folder_read(*state, "state.db");

    assert_null(memmem(file.data, file.length, "hunter2", 7));
}

static int64_t found(struct store *store, const char *owner, const char *name)
{
    struct error err;
    int64_t id;

    expect_ok(store_find_name(store, &(struct store_name){name, .owner = owner}, &id, &err));
    return id;
}

TEST(names_and_lists)
{
    auto_store struct store *store = opened(*state);
    auto_strv struct strv names = {0};
    struct error err;

    save_new(store, 1, "bert", true);
    save_new(store, 2, "bert", false);
    save_new(store, 3, "bert-3", true);
    save_new(store, 4, "sweep-4", false);
    save_new(store, 5, "sweep-5", true);
    assert_int_equal(found(store, "alice", "bert"), 2);
    assert_int_equal(found(store, "alice", "sweep"), 5);
    assert_int_equal(found(store, "alice", "swe"), 0);
    assert_int_equal(found(store, "bob", "bert"), 0);
    assert_string_equal(listed(store, (struct store_query){false, NULL, 0, -1}).text, "1 2 3 4 5");
    assert_string_equal(listed(store, (struct store_query){true, NULL, 0, -1}).text, "2 4");
    assert_string_equal(listed(store, (struct store_query){false, "*-[35]", 0, -1}).text, "3 5");
    assert_string_equal(listed(store, (struct store_query){false, NULL, 1, 2}).text, "2 3");
    expect_ok(store_recent_names(store, 1000, &names, &err));
    assert_int_equal(names.count, 5);
    assert_string_equal(names.items[0], "sweep-5");
}

TEST(a_folder_with_a_long_path_works)
{
    const struct folder *top = *state;
    auto_free char *path = xasprintf("%s/%0250d/%0250d/%0250d", top->path, 1, 2, 3);

    assert_int_equal(file_make_folders(path, 0700), 0);

    auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);
    auto_store struct store *store = opened(&(struct folder){path, fd});

    save_new(store, 1, "a", false);
    assert_int_equal(found(store, "alice", "a"), 1);
}

static bool has_key(struct store *store, uid_t uid, int number)
{
    struct word text = word_format("%d", number);
    auto_json json_t *results = NULL;
    struct error err;
    bool same;

    expect_ok(store_load_key(store, &(struct store_key){uid, 0, text.text, "digest"}, 0, &results,
                             &same, &err));
    return results;
}

static void a_user_loses_only_their_own_oldest_keys(void **state)
{
    auto_store struct store *store = opened(*state);
    auto_json json_t *results = json_pack("[o]", json_textf("%898s", ""));
    struct error err;

    for (int i = 0; i < 20; i++) {
        struct word text = word_format("%d", i);
        struct store_key key = {i ? 1000 : 1001, 0, text.text, "digest", .at_ms = i};

        expect_ok(store_save_key(store, &key, results, 5000, &err));
    }
    for (int i = 1; i < 20; i++)
        assert_int_equal(has_key(store, 1000, i), i >= 15);
    assert_true(has_key(store, 1001, 0));
    expect_ok(store_sweep_keys(store, 19, &err));
    assert_true(has_key(store, 1000, 19) && !has_key(store, 1000, 18) && !has_key(store, 1001, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        in_folder(every_field_survives_at_every_stage),
        in_folder(a_failure_rolls_the_whole_transaction_back),
        in_folder(an_id_is_never_used_again),
        in_folder(an_inherited_environment_is_erased_when_its_workload_ends),
        in_folder(names_and_lists),
        in_folder(a_user_loses_only_their_own_oldest_keys),
        in_folder(a_folder_with_a_long_path_works),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
