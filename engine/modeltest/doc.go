// Package modeltest holds the engine to a plain in-memory model, over seeded
// random histories of every operation.
//
// A history is a series of rounds. In each, some operations run at once on
// several servers, perhaps while the store fails. The table's log then says which
// took effect and in what order. The model must accept exactly those, must have
// a reason for each refusal, and must give the same answers at every version.
//
// GREBE_SOAK=10m runs fresh seeds for that long, and GREBE_SEED=n replays one. A
// seed fixes every choice, though not how goroutines interleave.
package modeltest
