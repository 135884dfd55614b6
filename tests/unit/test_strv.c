#include "support.h"

static void expect_items(const struct strv *list, const char *expected)
{
    auto_buf struct buf joined = {0};

    for (size_t i = 0; i < list->count; i++)
        buf_join(&joined, "|", list->items[i]);
    assert_string_equal(buf_text(&joined), expected);
    assert_true(!list->items || !list->items[list->count]);
}

TEST(splitting_leaves_out_empty_pieces)
{
    auto_strv struct strv some = strv_split(" a,,b c, ", ", "), none = strv_split(",,", ",");

    expect_items(&some, "a|b|c");
    assert_int_equal(none.count, 0);
}

TEST(variables_go_by_their_whole_name)
{
    auto_strv struct strv env = strv_split("PATHS=1 PATH=a=b PATH=twice EMPTY= BARE", " ");

    assert_string_equal(strv_getenv(&env, "PATH"), "a=b");
    assert_string_equal(strv_getenv(&env, "EMPTY"), "");
    assert_null(strv_getenv(&env, "PAT"));
    assert_null(strv_getenv(&env, "BARE"));
    strv_setenv(&env, "PATH", strv_getenv(&env, "PATH"));
    strv_setenv(&env, "EMPTY", NULL);
    strv_putenv(&env, "PATHS=2");
    expect_items(&env, "BARE|PATH=a=b|PATHS=2");
}

TEST(a_list_that_grows_and_shrinks_keeps_its_values_and_its_end)
{
    auto_strv struct strv env = {0};
    bool set[40] = {0};
    uint64_t seed = 1;
    size_t count = 0;

    for (int step = 0; step < 10000; step++) {
        int64_t i = random_below(&seed, ARRAY_LEN(set));
        struct word name = word_format("V%jd", i);

        assert_int_equal(text_equal(strv_getenv(&env, name.text), name.text), set[i]);
        count -= set[i];
        set[i] = random_below(&seed, 1000) < step % 1000;
        count += set[i];
        strv_setenv(&env, name.text, set[i] ? name.text : NULL);
        assert_int_equal(env.count, count);
        assert_true(!env.items || !env.items[count]);
    }
}

TEST(of_many_assignments_the_last_of_a_name_holds)
{
    auto_strv struct strv env = {0}, more = strv_split("A=1 AB=2 B=3 A=4", " "), none = {0};

    strv_putenv_all(&env, &none);
    strv_add(&env, "B=0");
    strv_add(&env, "C=0");
    strv_putenv_all(&env, &more);
    strv_add(&env, "D=5");
    assert_int_equal(env.count, 5);
    for (size_t i = 0; i < env.count; i++)
        assert_string_equal(env.items[i],
                            ((const char *[]){"C=0", "AB=2", "B=3", "A=4", "D=5"})[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(splitting_leaves_out_empty_pieces),
        cmocka_unit_test(variables_go_by_their_whole_name),
        cmocka_unit_test(of_many_assignments_the_last_of_a_name_holds),
        cmocka_unit_test(a_list_that_grows_and_shrinks_keeps_its_values_and_its_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
