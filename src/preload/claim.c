#include "preload/claim.h"

#include "preload/cache.h"
#include "preload/context.h"
#include "preload/ledger.h"
#include "preload/notice.h"

static bool ask(struct claim *claim, enum warden_request_kind kind)
{
    return warden_ask(&claim->call, kind, claim->gpu, claim->bytes) == WARDEN_TRY_AGAIN;
}

static bool fits(uint64_t held, uint64_t bytes, uint64_t room)
{
    return bytes <= room && held <= room - bytes;
}

static bool borrow(struct claim *claim)
{
    struct ledger_terms terms = ledger_terms(claim->gpu);

    /* Unseen memory is left out of the sum, because the warden may find that it has gone. */
    return (terms.limit_bytes > terms.request_bytes || terms.unseen_bytes) &&
           fits(ledger_held(claim->gpu), claim->bytes, terms.limit_bytes) &&
           ask(claim, WARDEN_BORROW);
}

static bool recall_loans(struct claim *claim)
{
    if (claim->gpu < 0 || ledger_is_whole(claim->gpu))
        return false;

    struct ledger_terms terms = ledger_terms(claim->gpu);

    return fits(ledger_held(claim->gpu) + terms.unseen_bytes, claim->bytes ? claim->bytes : 1,
                terms.request_bytes) &&
           ask(claim, WARDEN_NEED);
}

static bool make_room(struct claim *claim)
{
    CUcontext context;

    switch (claim->state) {
    case CLAIM_UNSIZED:
        claim->bytes = 0;
        return context_current(&context, &claim->gpu) == CUDA_SUCCESS && recall_loans(claim);
    case CLAIM_SIZED:
        /* A whole card or an instance has no cap but the driver's. */
        if (claim->gpu >= 0 && ledger_is_whole(claim->gpu))
            ledger_note_refusal(claim->gpu, claim->bytes);
        return recall_loans(claim);
    case CLAIM_OVER_CAP:
    case CLAIM_DENIED:
        if (claim->state == CLAIM_OVER_CAP && borrow(claim)) {
            if (cache_list)
                notice_release_caches();
            return true;
        }
        /* The driver would empty its caches before it refused, and so do we. */
        if (!claim->trimmed && cache_trim(claim->gpu))
            return claim->trimmed = true;
        ledger_note_refusal(claim->gpu, claim->bytes);
        return false;
    default:
        return false;
    }
}

bool claim_wait(struct claim *claim, CUresult result)
{
    bool again = result == CUDA_ERROR_OUT_OF_MEMORY && make_room(claim);

    claim->state = CLAIM_UNSIZED;
    if (!again)
        warden_hang_up(&claim->call);
    return again;
}
