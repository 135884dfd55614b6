/* A task that waits for other tasks gives its GPUs back. See LEDGER_GATE_BYTE in abi/ledger.h. */
#pragma once

/* Waits until the job has its GPUs, and keeps them until gate_leave. By then, whatever was made
 * must be in the ledger. Costs nothing in a process that holds memory already. */
int gate_enter(void);
void gate_leave(int ticket);
