/* Counts of published models, sums worked by hand, and what holds for any input. */
#include "support.h"

#include "sizing/estimate/config.h"
#include "sizing/estimate/fit.h"

#include <inttypes.h>

#define SIZES(type, hidden, layers, heads, mlp, vocabulary)                          \
    "'model_type':'" type "','hidden_size':" #hidden ",'num_hidden_layers':" #layers \
    ",'num_attention_heads':" #heads ",'intermediate_size':" #mlp ",'vocab_size':" #vocabulary ","
#define KV_HEADS(count) "'num_key_value_heads':" #count ","

#define LLAMA_2_7B SIZES("llama", 4096, 32, 32, 11008, 32000) "'torch_dtype':'float16',"
#define LLAMA_3_8B SIZES("llama", 4096, 32, 32, 14336, 128256) KV_HEADS(8) "'dtype':'bfloat16',"
#define MISTRAL_7B SIZES("mistral", 4096, 32, 32, 14336, 32000) "'dtype':'bfloat16',"
#define GEMMA_2_2B SIZES("gemma2", 2304, 26, 8, 9216, 256000)
#define BERT_BASE SIZES("bert", 768, 12, 12, 3072, 30522)
#define T5_SMALL \
    "'model_type':'t5','d_model':512,'num_layers':6,'num_heads':8,'d_ff':2048,'vocab_size':32128,"
#define DEEPSEEK_V3                                                                         \
    SIZES("deepseek_v3", 7168, 61, 128, 18432, 129280)                                      \
    "'q_lora_rank':1536,'kv_lora_rank':512,'qk_nope_head_dim':128,'qk_rope_head_dim':64,"   \
    "'v_head_dim':128,'n_routed_experts':256,'n_shared_experts':1,'num_experts_per_tok':8," \
    "'moe_intermediate_size':2048,'first_k_dense_replace':3,'dtype':'bfloat16',"
#define GPT_OSS_120B                             \
    SIZES("gpt_oss", 2880, 36, 64, 2880, 201088) \
    KV_HEADS(8) "'num_local_experts':128,'num_experts_per_tok':4,'sliding_window':128,"

struct model {
    struct shape shape;
    struct checkpoint checkpoint;
    size_t n_notes;
};

/* `members` is the inside of an object, in which ' stands for ". */
static int read_model(const char *members, struct model *model, struct error *err)
{
    auto_buf struct buf text = {0};
    auto_strv struct strv notes = {0};

    buf_printf(&text, "{%s}", members);
    for (char *c = text.data; (c = strchr(c, '\''));)
        *c = '"';

    int result = config_read("config.json", &text, &model->shape, &model->checkpoint, &notes, err);

    model->n_notes = notes.count;
    return result;
}

static struct model model_of(const char *members)
{
    struct model model;
    struct error err;

    expect_ok(read_model(members, &model, &err));
    return model;
}

static struct sum sum_of(const char *members, struct plan plan)
{
    struct model model = model_of(members);
    struct error err;
    struct sum sum;

    expect_ok(plan_complete(&plan, &model.shape, &model.checkpoint, &err));
    expect_ok(sum_in_detail(&model.shape, &plan, &sum, &err));
    return sum;
}

static int64_t term(struct sum sum, const char *name)
{
    for (size_t i = 0; i < sum.n_terms; i++)
        if (text_equal(sum.terms[i].name, name))
            return sum.terms[i].bytes;
    return 0;
}

/* The counts are those of transformers' classes. */
TEST(published_models_are_counted_exactly)
{
    static const struct {
        int64_t parameters;
        const char *members;
    } models[] = {
        {6738415616, LLAMA_2_7B},
        {8030261248, LLAMA_3_8B},
        {134515008,
         SIZES("llama", 576, 30, 9, 1536, 49152) KV_HEADS(3) "'tie_word_embeddings':true"},
        {7241732096, MISTRAL_7B},
        {7110660096, MISTRAL_7B "'architectures':['MistralModel']"},
        {46702792704, SIZES("mixtral", 4096, 32, 32, 14336, 32000)},
        {7615616512, SIZES("qwen2", 3584, 28, 28, 18944, 152064) KV_HEADS(4)},
        {14315784192,
         SIZES("qwen2_moe", 2048, 24, 16, 5632,
               151936) "'num_experts':60,"
                       "'moe_intermediate_size':1408,'shared_expert_intermediate_size':5632"},
        {8190735360, SIZES("qwen3", 4096, 36, 32, 12288, 151936) KV_HEADS(8)},
        {30532122624, SIZES("qwen3_moe", 2048, 48, 32, 6144, 151936) KV_HEADS(
                          4) "'head_dim':128,'num_experts':128,'moe_intermediate_size':768"},
        {8537680896, SIZES("gemma", 3072, 28, 16, 24576, 256000)},
        {2614341888, GEMMA_2_2B},
        {999885952, SIZES("gemma3_text", 1152, 26, 4, 6912, 262144) KV_HEADS(1)},
        {1418270720, SIZES("phi", 2048, 24, 32, 8192, 51200)},
        {3821079552, SIZES("phi3", 3072, 32, 32, 8192, 32064)},
        {671026404352, DEEPSEEK_V3},
        {116829156672, GPT_OSS_120B},
        {124439808, "'model_type':'gpt2','n_embd':768,'n_layer':12,'n_head':12,'n_inner':null,'"
                    "vocab_size':50257"},
        {70426624, SIZES("gpt_neox", 512, 6, 8, 2048, 50304)},
        {6050882784, SIZES("gptj", 4096, 28, 16, null, 50400)},
        {125239296, SIZES("opt", 768, 12, 12, 3072, 50272)},
        {331196416, SIZES("opt", 1024, 24, 16, 4096,
                          50272) "'word_embed_proj_dim':512,'do_layer_norm_before':false"},
        {559214592, SIZES("bloom", 1024, 24, 16, null, 250880)},
        {6921720704, SIZES("falcon", 4544, 32, 71, null, 65024)},
        {41303293952, SIZES("falcon", 8192, 60, 128, null,
                            65024) "'new_decoder_architecture':true,'num_kv_heads':8"},
        {109482240, BERT_BASE},
        {124645632, SIZES("roberta", 768, 12, 12, 3072,
                          50265) "'type_vocab_size':1,'max_position_embeddings':514"},
        {66362880, "'model_type':'distilbert','dim':768,'hidden_dim':3072,'n_layers':6,'n_heads':"
                   "12,'vocab_size':30522"},
        {149014272, SIZES("modernbert", 768, 22, 12, 1152, 50368)},
        {60506624, T5_SMALL},
        {247577856, SIZES("t5", 768, 12, 12, 2048,
                          32128) "'feed_forward_proj':'gated-gelu','tie_word_embeddings':false"},
        {406290432, SIZES("bart", 1024, 12, 16, 4096, 50264)},
    };

    for (size_t i = 0; i < ARRAY_LEN(models); i++) {
        struct model model = model_of(models[i].members);

        expect(model.shape.parameters == models[i].parameters, "%" PRId64 " for %s",
               model.shape.parameters, models[i].members);
        assert_int_equal(model.shape.source, COUNT_OF_FAMILY);
        assert_int_equal(model.n_notes, 0);
    }
}

TEST(a_count_that_is_not_exact_says_so)
{
    struct model unknown = model_of(
        SIZES("novel", 4096, 32, 32, 11008, 32000) "'hidden_act':'silu','num_key_value_heads':32");
    struct model sighted = model_of("'model_type':'llava','text_config':{" LLAMA_2_7B "},"
                                    "'vision_config':{'hidden_size':1024,'num_hidden_layers':24}");

    assert_int_equal(unknown.shape.parameters, 6738415616);
    assert_int_equal(sighted.shape.parameters, 6738415616 + 24LL * 12 * 1024 * 1024);
    assert_int_equal(sighted.checkpoint.dtype, PRECISION_FP16);
    assert_true(unknown.shape.source == COUNT_GENERIC && unknown.n_notes == 1);
    assert_true(sighted.shape.source == COUNT_GENERIC && sighted.n_notes == 1);
}

TEST(a_config_that_makes_no_sense_is_refused)
{
    static const char *const cases[][2] = {
        {"'model_type':'resnet','depths':[3,4]", "--params"},
        {"'peft_type':'LORA','r':8", "its base model"},
        {SIZES("llama", 0, 32, 32, 1, 1), "config.json:1:37: hidden_size is \"0\""},
        {SIZES("llama", 64.5, 32, 32, 1, 1), "a whole number"},
        {SIZES("llama", 1e30, 32, 32, 1, 1), "from 1 to 16777216"},
        {SIZES("llama", 64, -2, 32, 1, 1), "num_hidden_layers"},
        {SIZES("llama", 64, 2, 4, [1], 1), "intermediate_size must be"},
        {SIZES("llama", 64, 2, 4, 1, 1) KV_HEADS(8), "from 0 to 4"},
        {LLAMA_2_7B "'tie_word_embeddings':'maybe'", "true or false"},
        {SIZES("mixtral", 16777216, 10000, 8, 16777216, 1) "'num_local_experts':1048576",
         "most is 100T"},
    };
    struct model model;
    struct error err;

    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        expect_refusal(read_model(cases[i][0], &model, &err), cases[i][0], cases[i][1]);
}

TEST(quantization_is_read_in_each_tools_form)
{
    static const struct {
        enum precision precision;
        const char *members;
    } cases[] = {
        {PRECISION_INT4, "'quant_method':'gptq','bits':4"},
        {PRECISION_INT8, "'quant_method':'gptq','bits':8"},
        {PRECISION_INT4, "'load_in_4bit':true,'load_in_8bit':false"},
        {PRECISION_INT8, "'load_in_4bit':false,'load_in_8bit':true,'bnb_4bit_quant_type':'fp4'"},
        {PRECISION_FP8, "'quant_method':'fp8'"},
        {PRECISION_INT4,
         "'config_groups':{'a':{'input_activations':{'num_bits':8},'weights':{'num_bits':4}}}"},
        {0, "'quant_method':'new'"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        auto_free char *members =
            xasprintf(LLAMA_2_7B "'quantization_config':{%s}", cases[i].members);
        struct model model = model_of(members);

        assert_int_equal(model.checkpoint.quantization, cases[i].precision);
        assert_int_equal(model.n_notes, !cases[i].precision);
    }
}

TEST(counts_are_read_as_people_write_them)
{
    static const char *const seven_billion[] = {
        "7B",    "7b",     "7 billion",     "7e9",           "7E+9",
        "7000M", "0.007T", "7_000_000_000", "7,000,000,000", " 7bn "};
    static const char *const refused[][2] = {
        {"7", "Did you mean 7B"}, {"1,5B", "comma"},     {"1,500B", "comma"},  {"8x7B", "total"},
        {"-7B", "such as"},       {"7GB", "such as"},    {"", "such as"},      {"nan", "such as"},
        {"0", "too few"},         {"1e999", "too many"}, {"101T", "too many"},
    };
    struct error err;
    int64_t count;

    for (size_t i = 0; i < ARRAY_LEN(seven_billion); i++) {
        expect_ok(shape_parse_parameters(seven_billion[i], &count, &err));
        assert_int_equal(count, 7000000000);
    }
    for (size_t i = 0; i < ARRAY_LEN(refused); i++)
        expect_refusal(shape_parse_parameters(refused[i][0], &count, &err), refused[i][0],
                       refused[i][1]);
}

TEST(the_kv_cache_follows_the_kind_of_attention)
{
    struct plan plan = {.batch_size = 2, .sequence_length = 8192};

    assert_int_equal(term(sum_of(LLAMA_2_7B, plan), "kv_cache"), 8 * GIB);
    assert_int_equal(term(sum_of(LLAMA_3_8B, plan), "kv_cache"), 2 * GIB);
    assert_int_equal(term(sum_of(MISTRAL_7B, plan), "kv_cache"), GIB);
    assert_int_equal(term(sum_of(MISTRAL_7B "'sliding_window':null", plan), "kv_cache"), 2 * GIB);
    assert_int_equal(term(sum_of(GEMMA_2_2B, plan), "kv_cache"),
                     2LL * 13 * (8192 + 4096) * 2 * 4 * 256 * 4);
    assert_int_equal(term(sum_of(DEEPSEEK_V3, plan), "kv_cache"), 2LL * 8192 * 61 * 576 * 2);
    assert_int_equal(term(sum_of(T5_SMALL, plan), "kv_cache"), 2LL * 8192 * 12 * 2 * 512 * 4);
    assert_int_equal(term(sum_of(BERT_BASE, plan), "kv_cache"), 0);
    plan.kv_precision = PRECISION_FP8;
    assert_int_equal(term(sum_of(LLAMA_3_8B, plan), "kv_cache"), GIB);
}

TEST(training_keeps_so_many_bytes_for_each_parameter)
{
    static const struct {
        enum precision precision;
        enum optimizer optimizer;
        int64_t bytes;
    } cases[] = {
        {PRECISION_FP32, OPTIMIZER_ADAMW, 16},     {PRECISION_BF16, OPTIMIZER_ADAMW, 16},
        {PRECISION_BF16_TRUE, OPTIMIZER_ADAMW, 8}, {PRECISION_FP16, OPTIMIZER_ADAMW_8BIT, 10},
        {PRECISION_FP32, OPTIMIZER_MOMENTUM, 12},  {PRECISION_FP32, OPTIMIZER_SGD, 8},
        {PRECISION_FP32, OPTIMIZER_ADAFACTOR, 8},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct sum sum = sum_of(LLAMA_2_7B, (struct plan){MODE_TRAINING, cases[i].precision,
                                                          .optimizer = cases[i].optimizer});

        assert_int_equal((term(sum, "weights") + term(sum, "gradients") + term(sum, "optimizer")) /
                             6738415616,
                         cases[i].bytes);
    }
}

TEST(adapters_and_quantization_cover_the_linear_layers)
{
    struct sum sum = sum_of(LLAMA_2_7B, (struct plan){MODE_QLORA, .lora_rank = 64});
    int64_t linear = 32LL * 4096 * (4 * 4096 + 3 * 11008), experts = 36LL * 128 * 3 * 2880 * 2880;

    assert_int_equal(sum.trained_parameters, 32LL * 64 * (4 * 8192 + 3 * (4096 + 11008)));
    assert_int_equal(term(sum, "weights"), linear * 9 / 16 + (6738415616 - linear) * 4);
    sum = sum_of(GPT_OSS_120B "'quantization_config':{'quant_method':'mxfp4'}", (struct plan){0});
    assert_int_equal(term(sum, "weights"), experts * 9 / 16 + (116829156672 - experts) * 2);
}

/* The peaks are those that `bench/estimate.py memory llama` prints. */
TEST(tensors_come_to_what_pytorch_holds)
{
    static const struct {
        int64_t peak_mib;
        struct plan plan;
    } runs[] = {
        {76, {MODE_INFERENCE, PRECISION_BF16, .batch_size = 4}},
        {489, {MODE_TRAINING, PRECISION_FP32, .batch_size = 1}},
        {852, {MODE_TRAINING, PRECISION_BF16, .batch_size = 4}},
        {610, {MODE_TRAINING, PRECISION_BF16_TRUE, .batch_size = 4}},
        {587, {MODE_TRAINING, PRECISION_BF16, .batch_size = 4, .gradient_checkpointing = true}},
        {506, {MODE_LORA, PRECISION_BF16, .batch_size = 4}},
        {296, {MODE_QLORA, PRECISION_BF16, .batch_size = 4, .gradient_checkpointing = true}},
    };

    for (size_t i = 0; i < ARRAY_LEN(runs); i++) {
        struct plan plan = runs[i].plan;

        plan.sequence_length = 512;
        assert_in_range(
            sum_of(SIZES("llama", 512, 4, 8, 1792, 8000) KV_HEADS(2), plan).tensor_bytes / MIB,
            runs[i].peak_mib * 98 / 100, runs[i].peak_mib * 106 / 100);
    }
}

TEST(the_rule_of_thumb_takes_the_size_on_the_box)
{
    static const int64_t gib[] = {16, 16, 32, 24, 24, 24, 40, 80, 24, 48, 48, 80, 141, 180};

    assert_int_equal(ARRAY_LEN(gib), CATALOG_N_MODELS);
    for (size_t i = 0; i < CATALOG_N_MODELS; i++)
        assert_int_equal(fit_nominal_bytes(&catalog_models[i]), gib[i] * GIB);
}

/* Evenly over the orders of magnitude, and often the limit itself. */
static int64_t random_size(uint64_t *seed, int bits)
{
    int64_t most = 1LL << random_below(seed, bits + 1);

    return random_below(seed, 4) ? 1 + random_below(seed, most) : most;
}

static char *random_members(uint64_t *seed)
{
    static const char *const types[] = {"llama",  "gemma2",  "qwen2_moe",  "opt",
                                        "falcon", "bert",    "modernbert", "t5",
                                        "bart",   "gpt_oss", "other"};
    static const struct {
        const char *key;
        int bits;
        bool optional;
    } figures[] = {
        {"hidden_size", 24},
        {"num_hidden_layers", 13},
        {"num_attention_heads", 16},
        {"intermediate_size", 24},
        {"vocab_size", 24},
        {"v_head_dim", 24},
        {"qk_nope_head_dim", 24},
        {"head_dim", 24, true},
        {"num_experts", 20, true},
        {"kv_lora_rank", 24, true},
        {"sliding_window", 40, true},
        {"max_position_embeddings", 40, true},
        {"n_shared_experts", 6, true},
        {"word_embed_proj_dim", 24, true},
    };
    struct buf members = {0};

    buf_printf(&members, "'model_type':'%s'", random_item(seed, types));
    for (size_t i = 0; i < ARRAY_LEN(figures); i++)
        if (!figures[i].optional || !random_below(seed, 3))
            buf_printf(&members, ",'%s':%" PRId64, figures[i].key,
                       random_size(seed, figures[i].bits));
    return buf_take(&members);
}

static void expect_least_fit(const struct sum *sum, const struct catalog_model *card)
{
    struct fit fit = fit_find(sum, METHOD_DETAILED, card);
    int64_t usable = fit_usable_mib(card), own = fit.total_bytes - sum->divisible_bytes;

    if (fit.n_gpus == 1) {
        assert_true(fit.portion * usable / 1000 * MIB >= fit.total_bytes);
        assert_true((fit.portion - 1) * usable / 1000 * MIB < fit.total_bytes);
        assert_in_range(fit.portion, 1, 1000);
    } else if (fit.n_gpus) {
        assert_true((wide)fit.n_gpus * (usable * MIB - own) >= sum->divisible_bytes);
        assert_true((wide)(fit.n_gpus - 1) * (usable * MIB - own) < sum->divisible_bytes);
    } else {
        assert_true(own >= usable * MIB);
    }
    assert_true(!fit.mig_profile || fit.mig_mib * MIB >= fit.total_bytes);
}

/* Under UBSan, this also finds any overflow. */
TEST(any_model_gets_the_least_that_fits_or_a_refusal)
{
    uint64_t seed = 1;
    int n_summed = 0;

    for (int i = 0; i < 4000; i++) {
        auto_free char *members = random_members(&seed);
        struct model model = {
            shape_typical(min_i64(999 + random_size(&seed, 47), SHAPE_MAX_PARAMETERS))};
        struct plan plan = {.mode = 1 + random_below(&seed, MODE_TRAINING),
                            .precision = random_below(&seed, PRECISION_INT4 + 1),
                            .attention = random_below(&seed, ATTENTION_EAGER + 1),
                            .batch_size = random_size(&seed, 20),
                            .sequence_length = random_size(&seed, 24)};
        struct error err;
        struct sum sum;

        if ((i % 4 && read_model(members, &model, &err) < 0) ||
            plan_complete(&plan, &model.shape, &model.checkpoint, &err) < 0 ||
            sum_in_detail(&model.shape, &plan, &sum, &err) < 0) {
            assert_true(err.refused);
            continue;
        }
        n_summed++;
        assert_true(0 < sum.divisible_bytes && sum.divisible_bytes < sum.bytes);
        assert_true(term(sum, "weights") >= model.shape.parameters / 2);
        expect_least_fit(&sum, &random_item(&seed, catalog_models));
    }
    assert_in_range(n_summed, 1000, 3900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(published_models_are_counted_exactly),
        cmocka_unit_test(a_count_that_is_not_exact_says_so),
        cmocka_unit_test(a_config_that_makes_no_sense_is_refused),
        cmocka_unit_test(quantization_is_read_in_each_tools_form),
        cmocka_unit_test(counts_are_read_as_people_write_them),
        cmocka_unit_test(the_kv_cache_follows_the_kind_of_attention),
        cmocka_unit_test(training_keeps_so_many_bytes_for_each_parameter),
        cmocka_unit_test(adapters_and_quantization_cover_the_linear_layers),
        cmocka_unit_test(tensors_come_to_what_pytorch_holds),
        cmocka_unit_test(the_rule_of_thumb_takes_the_size_on_the_box),
        cmocka_unit_test(any_model_gets_the_least_that_fits_or_a_refusal),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
