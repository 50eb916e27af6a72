/*
 * The slot and waiter protocol of slot.hpp, pool_waiter.hpp, borrow.cpp, pool.cpp and pool_supply.cpp.
 * The inlines have the names of the functions that they stand for. `check` runs it.
 *
 * A step is one access to a slot's word or to a waiter, so every interleaving of those is tried.
 * Memory is sequentially consistent. Connects succeed, and no limit but the size applies.
 *
 * A waiter never polls: it sleeps until it is offered a slot or woken.
 * A lost wake-up is therefore an invalid end state: a borrower without a deadline is left waiting.
 *
 * POOLS, SIZE and BORROWERS give the shape. The others break the protocol on purpose:
 *   NO_RECHECK   a new waiter passes over a slot that came back since it last looked
 *   NO_FLAG      a new waiter does not flag the slots that are lent
 *   SPLIT_CLAIM  a claim is a load and a store instead of a compare-and-swap
 */

#define SLOTS (POOLS * SIZE)
#define NONE 255
#define poolOf(s) ((s) / SIZE)
#define available(s) (state[s] == idle || state[s] == guarded)

mtype = { vacant, idle, guarded, lent, held, opening, closing };

/* A slot's word. `opening` and `closing` are `held`, with a job that a worker has yet to end. */
mtype state[SLOTS] = idle;
bool flagged[SLOTS];

/* Under the pool's lock. */
bool locked[POOLS];
bool closed[POOLS];
bool mustClose[SLOTS];
chan waiters[POOLS] = [BORROWERS] of { byte };

byte offered[BORROWERS] = NONE;
bool woken[BORROWERS];

/* For the assertions only. */
bool inUse[SLOTS];
byte finished;

/* Scratch of one indivisible step. */
hidden byte k, wanted, who;

inline become(s, next) { state[s] = next; flagged[s] = false }

inline lock(p) { atomic { !locked[p] -> locked[p] = true } }

/* While a pool has waiters, no slot is available and every lent one is flagged. */
inline unlock(p) {
  atomic {
    for (k : p * SIZE .. p * SIZE + SIZE - 1) {
      assert(len(waiters[p]) == 0 || !available(k) && (state[k] != lent || flagged[k]))
    }
    locked[p] = false
  }
}

/* One step, because no borrower touches a slot that is vacant or held. */
inline grow(p) {
  atomic {
    wanted = (closed[p] -> 0 : len(waiters[p]));
    for (k : p * SIZE .. p * SIZE + SIZE - 1) {
      wanted = (state[k] == opening && wanted > 0 -> wanted - 1 : wanted)
    }
    for (k : p * SIZE .. p * SIZE + SIZE - 1) {
      if
      :: state[k] == vacant && wanted > 0 -> state[k] = opening; wanted--
      :: else
      fi
    }
  }
}

inline dispatch(s) {
  do
  :: atomic { mustClose[s] -> assert(!inUse[s]); become(s, closing) }; break
  :: atomic { !mustClose[s] && len(waiters[poolOf(s)]) == 0 -> become(s, idle) }; break
  :: atomic {
       !mustClose[s] && len(waiters[poolOf(s)]) > 0 ->
       waiters[poolOf(s)] ? who;
       got = offered[who] == NONE;
       offered[who] = (got -> s : offered[who])
     }
     if
     :: atomic { got -> state[s] = lent; flagged[s] = len(waiters[poolOf(s)]) > 0; got = false }
        break
     :: else
     fi
  od
}

/* Its loop ends in one compare-and-swap that succeeds, or one load. */
inline holdOrFlag(s, mayHold, mayFlag) {
  atomic {
    got = available(s) && mayHold;
    if
    :: got -> become(s, held)
    :: !got && state[s] == lent && mayFlag -> flagged[s] = true
    :: else
    fi
  }
}

inline closeWhenFree(s) {
  if
  :: state[s] != vacant && !mustClose[s] ->
     mustClose[s] = true;
     holdOrFlag(s, true, true);
     if
     :: atomic { got -> got = false; become(s, closing) }
     :: else
     fi
  :: else
  fi
}

#ifdef NO_RECHECK
#define RECHECKS false
#else
#define RECHECKS true
#endif
#ifdef NO_FLAG
#define FLAGS false
#else
#define FLAGS true
#endif

inline enqueue(p) {
  lock(p);
  if
  :: !closed[p] ->
     atomic { waiters[p] ! me; i = p * SIZE }
     do
     :: i < p * SIZE + SIZE && len(waiters[p]) == 1 ->
        holdOrFlag(i, RECHECKS, FLAGS);
        if
        :: got -> got = false; dispatch(i)
        :: else
        fi;
        i++
     :: else -> i = 0; break
     od;
     grow(p)
  :: else
  fi;
  unlock(p)
}

/* Leaves every queue, and only then takes the slot that it was offered. */
inline leave() {
  for (pool : 0 .. POOLS - 1) {
    atomic {
      !locked[pool];
      if
      :: waiters[pool] ?? [eval(me)] -> waiters[pool] ?? eval(me)
      :: else
      fi
    }
  }
  atomic { mine = offered[me]; offered[me] = NONE; woken[me] = false; pool = 0 }
}

inline claimAny() {
  do
  :: i < SLOTS && mine == NONE ->
#ifdef SPLIT_CLAIM
     if
     :: available(i) -> atomic { state[i] = lent; mine = i }
     :: else -> i++
     fi
#else
     atomic {
       if
       :: available(i) -> flagged[i] = state[i] == guarded; state[i] = lent; mine = i
       :: else -> i++
       fi
     }
#endif
  :: else -> i = 0; break
  od
}

inline putBack(s) { lock(poolOf(s)); dispatch(s); unlock(poolOf(s)) }

inline giveBack(s) {
  atomic {
    inUse[s] = false;
    got = !flagged[s];
    state[s] = (got -> idle : state[s])
  }
  if
  :: got -> got = false
  :: else -> putBack(s)
  fi
}

/* The first borrower may give up at any moment, as after a timeout or a stop request. */
active [BORROWERS] proctype borrower() {
  byte me = _pid, mine = NONE, i, pool;
  bool got;

  claimAny();
  if
  :: mine == NONE ->
     for (pool : 0 .. POOLS - 1) { enqueue(pool) }
     if
     :: offered[me] != NONE -> leave()
     :: me == 0 || closed[0] && (woken[me] || !(waiters[0] ?? [eval(me)])) ->
        leave();
        if
        :: mine != NONE -> putBack(mine); mine = NONE
        :: else
        fi
     fi
  :: else
  fi;
  if
  :: mine != NONE ->
     atomic { assert(state[mine] == lent && !inUse[mine]); inUse[mine] = true }
     giveBack(mine)
  :: else
  fi;
  atomic { mine = NONE; pool = 0; finished++ }
}

/* Ends the jobs of one slot: Pool::addConnection and Pool::freeSlot. */
active [SLOTS] proctype worker() {
  byte s = _pid - BORROWERS;
  bool got;
end:
  do
  :: atomic { state[s] == opening && !locked[poolOf(s)] -> locked[poolOf(s)] = true; state[s] = held }
     dispatch(s);
     grow(poolOf(s));
     unlock(poolOf(s))
  :: atomic {
       state[s] == closing && !locked[poolOf(s)] ->
       assert(!inUse[s]);
       state[s] = vacant;
       mustClose[s] = false;
       grow(poolOf(s))
     }
  od
}

/* At any moment, one of: a hang-up or expiry, a keep-alive, a call for validation, closing. */
active proctype upkeep() {
  byte i;
  bool got;

  if
  :: lock(0); closeWhenFree(0); unlock(0)
  :: atomic { !locked[0] && available(0) -> become(0, held) }; putBack(0)
  :: atomic { !locked[0] && available(0) -> become(0, guarded) }
  :: POOLS == 1 ->
     lock(0);
     closed[0] = true;
     for (i : 0 .. SIZE - 1) { closeWhenFree(i) }
     atomic {
       for (k : 0 .. BORROWERS - 1) { woken[k] = waiters[0] ?? [eval(k)] }
       i = 0
     }
     unlock(0)
  :: skip
  fi
}

/* When nothing can move any more: nothing is lent, and a closed pool has no connection. */
active proctype atRest() {
  timeout && finished == BORROWERS;
  atomic {
    for (k : 0 .. SLOTS - 1) {
      assert(state[k] == vacant || available(k) && !mustClose[k] && !closed[poolOf(k)]);
      assert(len(waiters[poolOf(k)]) == 0 && !locked[poolOf(k)])
    }
  }
}
