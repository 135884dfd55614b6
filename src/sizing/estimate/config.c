#include "sizing/estimate/config.h"

#include "sizing/estimate/family.h"

/* The names that families have for the same thing. */
#define HIDDEN "hidden_size n_embd n_embed d_model dim"
#define LAYERS "num_hidden_layers n_layer n_layers num_layers encoder_layers"
#define HEADS "num_attention_heads n_head n_heads num_heads encoder_attention_heads"
#define MLP_WIDTH \
    "intermediate_size n_inner d_ff ffn_dim ffn_hidden_size encoder_ffn_dim hidden_dim"
#define POSITIONS "max_position_embeddings n_positions max_seq_len"
#define ACTIVATION "hidden_act hidden_activation activation_function activation"
#define DROPOUTS "hidden_dropout_prob resid_pdrop dropout dropout_rate hidden_dropout"
#define TEXT_CONFIG "text_config llm_config language_config"
#define DTYPE "dtype torch_dtype"

#define auto_section __attribute__((cleanup(section_clear)))

static void section_clear(struct section *section)
{
    strv_clear(&section->defaults);
}

static void read_attention(struct section *section, struct shape *shape)
{
    const struct item *layer_types = section_item(section, "layer_types");

    shape->heads = section_size(section, HEADS, MAX_HEADS);
    shape->kv_heads =
        section_count(section, "num_key_value_heads num_kv_heads n_kv_heads n_head_kv",
                      shape->heads, 0)
            ?: shape->heads;
    shape->head_size = section_count(section, "head_dim d_kv", MAX_WIDTH, 0)
                           ?: max_i64(shape->hidden / shape->heads, 1);
    shape->window = section_count(section, "sliding_window", MAX_POSITIONS, 0);
    for (size_t i = 0; shape->window && layer_types && i < layer_types->count; i++)
        shape->window_layers +=
            text_equal(layer_types->entries[i].value->text, "sliding_attention");
    shape->window_layers = min_i64(shape->window_layers, shape->layers - shape->cross_layers);

    shape->latent.kv_rank = section_count(section, "kv_lora_rank", MAX_WIDTH, 0);
    if (!shape->latent.kv_rank)
        return;
    shape->latent.q_rank = section_count(section, "q_lora_rank", MAX_WIDTH, 0);
    shape->latent.rope_size = section_count(section, "qk_rope_head_dim", MAX_WIDTH, 0);
    shape->latent.value_size = section_size(section, "v_head_dim", MAX_WIDTH);
    shape->head_size =
        section_size(section, "qk_nope_head_dim", MAX_WIDTH) + shape->latent.rope_size;
    shape->kv_heads = shape->heads;
}

static void read_mlp(struct section *section, struct shape *shape)
{
    const char *activation = section_text(section, ACTIVATION);

    shape->mlp_width = shape->traits & GATED_MLP
                           ? section_size(section, MLP_WIDTH " moe_intermediate_size", MAX_WIDTH)
                           : section_count(section, MLP_WIDTH, MAX_WIDTH, 0) ?: 4 * shape->hidden;
    shape_set_trait(shape, RELU, text_equal(activation, "relu"));
    shape_set_trait(shape, SPELT_OUT_GELU,
                    text_equal(activation, "gelu_new") || text_equal(activation, "gelu_fast"));

    shape->experts.count =
        section_count(section, "num_local_experts num_experts n_routed_experts", MAX_EXPERTS, 0);
    if (!shape->experts.count)
        return;
    shape->experts.active =
        section_count(section, "num_experts_per_tok experts_per_token", shape->experts.count, 0)
            ?: 1;
    shape->experts.width =
        section_count(section, "moe_intermediate_size", MAX_WIDTH, 0) ?: shape->mlp_width;
    shape->experts.shared_width =
        section_count(section, "shared_expert_intermediate_size", MAX_WIDTH,
                      shape->experts.width * section_count(section, "n_shared_experts", 64, 0));
    shape->experts.layers =
        max_i64(shape->layers - section_count(section, "first_k_dense_replace", MAX_LAYERS, 0), 0);
}

/* A decoder that classifies or embeds is saved without its head. */
static bool has_lm_head(const struct section *section, enum structure structure)
{
    if (structure != STRUCTURE_DECODER)
        return structure == STRUCTURE_ENCODER_DECODER;
    return section_names_class(section, "LM") || section_names_class(section, "Generation") ||
           !(section_names_class(section, "Classification") ||
             section_names_class(section, "Model"));
}

static void read_shape(struct section *section, const struct family *family, struct shape *shape)
{
    section->defaults = strv_split(family->defaults ?: "", " ");
    shape->structure = family->structure;
    shape->traits = family->traits;
    shape->norms_per_layer = family->norms_per_layer ?: 2;
    shape->hidden = shape->embedding_width = section_size(section, HIDDEN, MAX_WIDTH);
    shape->layers = section_size(section, LAYERS, MAX_LAYERS);
    if (shape->structure == STRUCTURE_ENCODER_DECODER)
        shape->cross_layers =
            section_count(section, "num_decoder_layers decoder_layers", MAX_LAYERS, 0)
                ?: shape->layers;
    shape->layers += shape->cross_layers;
    shape->vocabulary = section_size(section, "vocab_size padded_vocab_size", MAX_WIDTH);
    shape->positions = section_count(section, POSITIONS, MAX_POSITIONS, 0);
    shape_set_trait(shape, TIED_HEAD,
                    section_flag(section, "tie_word_embeddings", shape->traits & TIED_HEAD));
    shape_set_trait(shape, LM_HEAD, has_lm_head(section, shape->structure));
    shape_set_trait(shape, DROPOUT, strtod(section_text(section, DROPOUTS), NULL) > 0);
    read_attention(section, shape);
    read_mlp(section, shape);
    if (family->adjust)
        family->adjust(section, shape);
}

/* Counts a tower for images or sound as a plain stack of layers. */
static int add_tower(const struct section *top, const char *key, struct shape *shape,
                     struct strv *notes)
{
    auto_section struct section tower = {.map = section_item(top, key), .err = top->err};

    if (!tower.map)
        return 0;

    wide width = section_count(&tower, "embed_dim " HIDDEN, MAX_WIDTH, 0);
    wide layers = section_count(&tower, LAYERS " depth", MAX_LAYERS, 0);
    wide mlp_width = section_count(&tower, MLP_WIDTH, MAX_WIDTH, 4 * (int64_t)width);
    int mlp_matrices = text_equal(section_text(&tower, ACTIVATION), "silu") ? 3 : 2;
    wide count = layers * width * (4 * width + mlp_matrices * mlp_width);

    if (tower.failed)
        return error_result(top->err);
    shape->other_parameters += count;
    if (count && count <= SHAPE_MAX_PARAMETERS)
        strv_take(notes, xasprintf("The count has about %s parameters for %s. The activations of "
                                   "that part are left out.",
                                   shape_format_count((int64_t)count).text, key));
    else
        strv_take(notes, xasprintf("%s gives no sizes, so that part is left out.", key));
    shape->source = COUNT_GENERIC;
    return 0;
}

/* compressed-tensors keeps its bits under config_groups.*.weights. */
static const struct item *find_bits(const struct item *item)
{
    const struct item *found = section_item(&(struct section){item}, "bits w_bit num_bits nbits");
    const struct entry *weights = item_find(item, "weights");

    if (!found && weights)
        return find_bits(weights->value);
    for (size_t i = 0; !found && i < item->count; i++)
        found = find_bits(item->entries[i].value);
    return found;
}

static int read_quantization(const struct item *map, struct checkpoint *checkpoint,
                             struct strv *notes, struct error *err)
{
    auto_section struct section section = {.map = map, .err = err};
    const char *method = section_text(&section, "quant_method");
    const struct item *stated = find_bits(map);
    double bits = stated && stated->text ? strtod(stated->text, NULL) : 0;

    if (section_flag(&section, "load_in_4bit _load_in_4bit", false) || strstr(method, "fp4") ||
        (bits > 0 && bits <= 4))
        checkpoint->quantization = PRECISION_INT4;
    else if (strstr(method, "fp8") || text_after(section_text(&section, "format"), "float"))
        checkpoint->quantization = PRECISION_FP8;
    else if (section_flag(&section, "load_in_8bit _load_in_8bit", false) || (bits > 0 && bits <= 8))
        checkpoint->quantization = PRECISION_INT8;
    else
        strv_add(notes, "Its quantization_config gives no number of bits. Unless --precision "
                        "does, the weights are taken as not quantized.");
    if (checkpoint->quantization && bits > 0 && bits != precision_bits(checkpoint->quantization))
        strv_take(notes, xasprintf("Its weights of %g bits are counted as %d.", bits,
                                   precision_bits(checkpoint->quantization)));
    checkpoint->only_experts_quantized = text_equal(method, "mxfp4");
    return section.failed ? error_result(err) : 0;
}

static int read_checkpoint(const struct section *top, const struct section *text,
                           struct checkpoint *checkpoint, struct strv *notes)
{
    const char *dtype = section_text(section_item(top, DTYPE) ? top : text, DTYPE);
    const struct item *quantization =
        section_item(top, "quantization_config") ?: section_item(text, "quantization_config");
    enum precision precision = choice_find(precision_names, dtype);

    /* Files from before this key was written are of models in fp32, and are loaded so. */
    *checkpoint = (struct checkpoint){.dtype = precision ?: PRECISION_FP32};
    if (precision_is_quantized(precision))
        *checkpoint = (struct checkpoint){.quantization = precision};
    if (!precision && *dtype)
        strv_take(notes, xasprintf("Its dtype \"%.40s\" is unknown, and is taken as fp32.", dtype));
    if (!precision && quantization)
        checkpoint->dtype = PRECISION_FP16;
    return quantization ? read_quantization(quantization, checkpoint, notes, top->err) : 0;
}

static int read_model(const struct item *map, struct shape *shape, struct checkpoint *checkpoint,
                      struct strv *notes, struct error *err)
{
    auto_section struct section top = {.map = map, .err = err};
    auto_section struct section text = {.map = section_item(&top, TEXT_CONFIG) ?: map, .err = err};
    const char *type = section_text(section_item(&text, "model_type") ? &text : &top, "model_type");
    const struct family *known = family_find(type);
    struct family family = known ? *known : family_guess(&text);

    if (section_item(&top, "peft_type"))
        return error_invalid(err,
                             "%s describes an adapter. Give the config.json of its base model, "
                             "with --mode lora.",
                             map->place.file);
    *shape = (struct shape){.family = word_format("%.40s", *type ? type : "unknown"),
                            .source = known ? COUNT_OF_FAMILY : COUNT_GENERIC};
    read_shape(&text, &family, shape);
    if (text.map != map)
        shape_set_trait(shape, TIED_HEAD,
                        section_flag(&top, "tie_word_embeddings", shape->traits & TIED_HEAD));
    if (text.failed || top.failed || add_tower(&top, "vision_config", shape, notes) < 0 ||
        add_tower(&top, "audio_config", shape, notes) < 0 ||
        read_checkpoint(&top, &text, checkpoint, notes) < 0)
        return error_result(err);
    if (!known)
        strv_take(notes, xasprintf("The family \"%s\" is not known here, so it is taken for a "
                                   "plain transformer, which can be far off.",
                                   shape->family.text));
    if (!section_item(&text, HIDDEN) || !section_item(&text, LAYERS))
        strv_take(notes, xasprintf("The file leaves out its width or its layers, so they are the "
                                   "defaults of %s, as in transformers.",
                                   shape->family.text));
    return shape_count(shape, err) < 0 ? error_prefix(err, "%s: ", map->place.file) : 0;
}

/* print(model.config) begins with "LlamaConfig {". */
static size_t class_name_length(const char *text)
{
    size_t length = strcspn(text, " \n{\"");

    return text_after(text + length, " {") &&
                   text_ends_with(word_format("%.*s", (int)length, text).text, "Config")
               ? length
               : 0;
}

int config_read(const char *file, const struct buf *bytes, struct shape *ret_shape,
                struct checkpoint *ret_checkpoint, struct strv *notes, struct error *err)
{
    auto_documents struct documents documents = {0};
    size_t skipped = class_name_length(buf_text(bytes));

    if (documents_read(&documents, file, buf_text(bytes) + skipped, bytes->length - skipped, err) <
        0)
        return error_result(err);
    if (!documents.list->count)
        return error_invalid(err, "%s is empty. Expected a model's config.json.", file);
    if (documents.list->count > 1 || documents.list->entries[0].value->kind != ITEM_MAP)
        return error_invalid(err, "%s is not a model's config.json, which is one JSON object.",
                             file);
    return read_model(documents.list->entries[0].value, ret_shape, ret_checkpoint, notes, err);
}
