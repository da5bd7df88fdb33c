// Package isr holds the rules of replication, as one state machine per replica.
//
// A [Machine] has no clock, socket, lock or goroutine. Its driver reports events together with the
// time, and collects what to store ([Machine.Take]), what to send ([Machine.Next]) and when to call
// again ([Machine.Wake]). The only thing that it touches is the [Log] that it was given.
//
// All replicas of a partition share one [State], which changes only by compare-and-swap. Safety
// rests on three invariants and never on time:
//
//  1. Every member of State.InSync holds every committed record, under the incarnation that the
//     State lists for it. A replica that cannot vouch for that takes itself out.
//  2. Every member of State.Candidates held every committed record when it went down, so only its
//     unsynced tail can be missing. Nothing is committed while there are candidates.
//  3. A log whose last epoch is e holds everything that was committed before e, and is a prefix of
//     what the leader of e wrote. So the highest [Position] has every record that survives anywhere.
package isr
