/* How each family of models differs from a plain transformer. bench/estimate.py holds these against
 * the classes of transformers. */
#include "sizing/estimate/family.h"

#define LLAMA (GATED_MLP | RMS_NORM)
#define GEMMA (LLAMA | FLOAT_NORM | TIED_HEAD)
#define BIASES (QKV_BIAS | OUT_BIAS | MLP_BIAS)
#define CLASSIC (BIASES | NORM_BIAS)
#define BERT (CLASSIC | LEARNED_POSITIONS | EMBEDDING_NORM | POST_NORM | TIED_HEAD)

#define LLAMA_SIZES "hidden_size=4096 num_hidden_layers=32 num_attention_heads=32 vocab_size=32000 "
#define T5_BUCKETS 32

static void read_attention_bias(struct section *section, struct shape *shape)
{
    shape_set_trait(shape, QKV_BIAS | OUT_BIAS,
                    section_flag(section, "attention_bias", shape->traits & OUT_BIAS));
}

/* Unless "layer_types" has said so already. */
static void set_window_layers(const struct section *section, struct shape *shape, int64_t count)
{
    if (!section_item(section, "layer_types"))
        shape->window_layers = shape->window ? max_i64(count, 0) : 0;
}

static void adjust_llama(struct section *section, struct shape *shape)
{
    read_attention_bias(section, shape);
    shape_set_trait(shape, MLP_BIAS, section_flag(section, "mlp_bias", false));
}

static void adjust_mistral(struct section *section, struct shape *shape)
{
    set_window_layers(section, shape, shape->layers);
}

static int64_t count_sparse_layers(struct section *section, int64_t layers)
{
    int64_t step = section_count(section, "decoder_sparse_step", MAX_LAYERS, 1) ?: 1;
    const struct item *listed = section_item(section, "mlp_only_layers");
    auto_free bool *is_dense = xcalloc(layers, sizeof(*is_dense));
    int64_t layer, count = 0;

    for (size_t i = 0; listed && i < listed->count; i++)
        if (text_to_count(listed->entries[i].value->text ?: "", &layer) && layer < layers)
            is_dense[layer] = true;
    for (layer = step - 1; layer < layers; layer += step)
        count += !is_dense[layer];
    return count;
}

static void adjust_qwen(struct section *section, struct shape *shape)
{
    if (shape->traits & QK_NORM)
        read_attention_bias(section, shape);
    if (section_flag(section, "use_sliding_window", false))
        set_window_layers(section, shape,
                          shape->layers -
                              section_count(section, "max_window_layers", MAX_LAYERS, 28));
    if (!shape->experts.count)
        return;
    shape->experts.layers = count_sparse_layers(section, shape->layers);
    if (shape->experts.shared_width) /* its gate */
        shape->other_parameters += shape->experts.layers * shape->hidden;
}

static void adjust_gemma(struct section *section, struct shape *shape)
{
    int64_t period =
        section_count(section, "sliding_window_pattern _sliding_window_pattern", MAX_LAYERS, 0)
            ?: 1;

    read_attention_bias(section, shape);
    set_window_layers(section, shape, shape->layers - shape->layers / period);
    shape_set_trait(shape, CAPPED_LOGITS, *section_text(section, "final_logit_softcapping"));
}

static void adjust_gpt_oss(struct section *section, struct shape *shape)
{
    adjust_gemma(section, shape);
    shape->other_parameters += shape->layers * shape->heads; /* attention sinks */
}

static void adjust_opt(struct section *section, struct shape *shape)
{
    shape->embedding_width =
        section_count(section, "word_embed_proj_dim", MAX_WIDTH, 0) ?: shape->hidden;
    shape->other_parameters += 2 * shape->hidden; /* positions start at 2 */
    if (shape->embedding_width != shape->hidden)
        shape->other_parameters += 2 * shape->embedding_width * shape->hidden;
    shape_set_trait(shape, POST_NORM, !section_flag(section, "do_layer_norm_before", true));
    shape_set_trait(shape, BIASES, section_flag(section, "enable_bias", true));
}

static void adjust_falcon(struct section *section, struct shape *shape)
{
    bool is_new = section_flag(section, "new_decoder_architecture", false);

    if (!is_new)
        shape->kv_heads = section_flag(section, "multi_query", true) ? 1 : shape->heads;
    if (section_flag(section, "parallel_attn", true))
        shape->norms_per_layer = section_count(section, "num_ln_in_parallel_attn", 2, 1 + is_new);
    shape_set_trait(shape, BIASES, section_flag(section, "bias", false));
}

static void adjust_bert(struct section *section, struct shape *shape)
{
    shape->other_parameters +=
        section_count(section, "type_vocab_size", MAX_WIDTH, 0) * shape->hidden;
    shape->other_parameters +=
        section_count(section, "relative_attention_num_buckets", MAX_WIDTH, 0) * shape->heads;
}

static void adjust_modernbert(struct section *section, struct shape *shape)
{
    adjust_llama(section, shape);
    shape_set_trait(shape, NORM_BIAS, section_flag(section, "norm_bias", false));
    /* The first layer has no norm before its attention. */
    shape->other_parameters -= shape->hidden * (shape->traits & NORM_BIAS ? 2 : 1);
}

static void adjust_t5(struct section *section, struct shape *shape)
{
    const char *projection = section_text(section, "feed_forward_proj");

    shape->traits |= PLAIN_MLP_OUTPUT;
    shape_set_trait(shape, GATED_MLP, text_after(projection, "gated"));
    shape_set_trait(shape, SPELT_OUT_GELU, text_equal(projection, "gated-gelu"));
    shape_set_trait(shape, RELU, text_equal(projection, "relu"));
    shape->other_parameters +=
        2 * shape->heads *
        section_count(section, "relative_attention_num_buckets", MAX_WIDTH, T5_BUCKETS);
}

static void adjust_bart(struct section *section, struct shape *shape)
{
    (void)section;
    /* Each stack has its own positions, and they start at 2. */
    shape->other_parameters += (wide)(shape->positions + 4) * shape->hidden;
}

static void adjust_unknown(struct section *section, struct shape *shape)
{
    read_attention_bias(section, shape);
    shape->embedding_width =
        section_count(section, "embedding_size", MAX_WIDTH, 0) ?: shape->hidden;
    shape_set_trait(shape, LEARNED_POSITIONS,
                    !section_item(section, "rope_theta rope_parameters rope_scaling rotary_pct") &&
                        !(shape->traits & RMS_NORM));
}

static const struct family families[] = {
    {"llama smollm3 granite", .traits = LLAMA, .defaults = LLAMA_SIZES "intermediate_size=11008",
     .adjust = adjust_llama},
    {"mistral ministral", .traits = LLAMA,
     .defaults = LLAMA_SIZES "intermediate_size=14336 num_key_value_heads=8 sliding_window=4096",
     .adjust = adjust_mistral},
    {"mixtral", .traits = LLAMA,
     .defaults = "num_key_value_heads=8 num_local_experts=8 num_experts_per_tok=2",
     .adjust = adjust_mistral},
    {"qwen2 qwen2_moe qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text",
     .traits = LLAMA | QKV_BIAS, .adjust = adjust_qwen},
    {"qwen3 qwen3_vl_text", .traits = LLAMA | QK_NORM, .defaults = "head_dim=128",
     .adjust = adjust_qwen},
    {"qwen3_moe qwen3_vl_moe_text", .traits = LLAMA | QK_NORM, .adjust = adjust_qwen},
    {"gemma", .traits = GEMMA, .defaults = "head_dim=256 vocab_size=256000",
     .adjust = adjust_gemma},
    {"gemma2", .traits = GEMMA | EAGER_ATTENTION, .norms_per_layer = 4,
     .defaults = "head_dim=256 vocab_size=256000 num_key_value_heads=4 sliding_window=4096 "
                 "sliding_window_pattern=2 final_logit_softcapping=30",
     .adjust = adjust_gemma},
    {"gemma3_text", .traits = GEMMA | QK_NORM, .norms_per_layer = 4,
     .defaults = "head_dim=256 vocab_size=262208 num_attention_heads=8 num_key_value_heads=4 "
                 "sliding_window=4096 sliding_window_pattern=6",
     .adjust = adjust_gemma},
    {"phi", .traits = CLASSIC | HEAD_BIAS, .norms_per_layer = 1, .defaults = "hidden_act=gelu_new"},
    {"phi3", .traits = LLAMA | FUSED_QKV | FUSED_GATE, .adjust = adjust_mistral},
    {"deepseek_v2 deepseek_v3 kimi_k2", .traits = LLAMA},
    {"gpt_oss", .traits = LLAMA | FLOAT_NORM | BIASES | EAGER_ATTENTION,
     .defaults = "head_dim=64 sliding_window_pattern=2", .adjust = adjust_gpt_oss},
    {"gpt2", .traits = CLASSIC | FUSED_QKV | LEARNED_POSITIONS | TIED_HEAD,
     .defaults = "hidden_act=gelu_new max_position_embeddings=1024"},
    {"gpt_neox", .traits = CLASSIC | FUSED_QKV, .adjust = read_attention_bias},
    {"gptj", .traits = MLP_BIAS | NORM_BIAS | HEAD_BIAS | EAGER_ATTENTION, .norms_per_layer = 1,
     .defaults = "hidden_act=gelu_new"},
    {"opt", .traits = CLASSIC | LEARNED_POSITIONS | TIED_HEAD,
     .defaults = "hidden_act=relu max_position_embeddings=2048", .adjust = adjust_opt},
    {"bloom", .traits = CLASSIC | FUSED_QKV | EMBEDDING_NORM | TIED_HEAD | EAGER_ATTENTION},
    {"falcon", .traits = NORM_BIAS | FUSED_QKV | TIED_HEAD, .adjust = adjust_falcon},
    {"bert roberta xlm-roberta camembert", STRUCTURE_ENCODER, BERT | POOLER,
     .defaults = "type_vocab_size=2 max_position_embeddings=512", .adjust = adjust_bert},
    {"mpnet", STRUCTURE_ENCODER, BERT | POOLER | EAGER_ATTENTION,
     .defaults = "relative_attention_num_buckets=32 max_position_embeddings=512",
     .adjust = adjust_bert},
    {"distilbert", STRUCTURE_ENCODER, BERT, .defaults = "max_position_embeddings=512"},
    {"modernbert", STRUCTURE_ENCODER,
     GATED_MLP | FUSED_GATE | FUSED_QKV | EMBEDDING_NORM | TIED_HEAD, .adjust = adjust_modernbert},
    {"t5", STRUCTURE_ENCODER_DECODER, RMS_NORM | TIED_HEAD | EAGER_ATTENTION,
     .defaults = "head_dim=64 feed_forward_proj=relu", .adjust = adjust_t5},
    {"mt5", STRUCTURE_ENCODER_DECODER, RMS_NORM | EAGER_ATTENTION,
     .defaults = "head_dim=64 feed_forward_proj=gated-gelu", .adjust = adjust_t5},
    {"bart", STRUCTURE_ENCODER_DECODER, BERT, .defaults = "max_position_embeddings=1024",
     .adjust = adjust_bart},
};

const struct family *family_find(const char *model_type)
{
    for (size_t i = 0; i < ARRAY_LEN(families); i++) {
        auto_strv struct strv types = strv_split(families[i].model_types, " ");

        if (strv_contains(&types, model_type))
            return &families[i];
    }
    return NULL;
}

struct family family_guess(struct section *section)
{
    const char *activation = section_text(section, "hidden_act hidden_activation");
    bool is_modern = section_item(section, "rms_norm_eps n_kv_heads") ||
                     text_equal(activation, "silu") || text_ends_with(activation, "glu");
    bool generates = section_names_class(section, "CausalLM") ||
                     section_names_class(section, "LMHead") ||
                     section_item(section, "num_key_value_heads n_kv_heads");
    struct family family = {.traits = is_modern ? LLAMA : CLASSIC | TIED_HEAD,
                            .adjust = adjust_unknown};

    if (section_flag(section, "is_encoder_decoder", false))
        family.structure = STRUCTURE_ENCODER_DECODER;
    else if (!generates && (!is_modern || section_names_class(section, "MaskedLM")))
        family.structure = STRUCTURE_ENCODER;
    return family;
}
