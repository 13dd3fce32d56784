package upkeep

import (
	"context"
	"fmt"

	"example.com/grebe/engine/internal/chain"
	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/internal/checksum"
	"example.com/grebe/internal/errs"
	"example.com/grebe/manifest"
)

// A Task is a share of a compaction, which any server can do and commit by itself.
// A version's plan is the same everywhere, so the task need only say which share.
type Task struct {
	Version manifest.Version `json:"version"`
	Index   int              `json:"index"`
	Count   int              `json:"count"`
}

func (t Task) share(jobs []job) (own []job) {
	for i := t.Index; i < len(jobs); i += min(t.Count, len(jobs)) {
		own = append(own, jobs[i])
	}
	return own
}

// Split plans a compaction as at most so many tasks. What spans them, such as
// files of scattered corrections, is left for a Run after them, which is then quick.
func (c Compactor) Split(ctx context.Context, most int) (CompactReport, error) {
	head, err := c.Table.Head(ctx)
	if err != nil {
		return CompactReport{}, err
	}
	r := round{Compactor: c, view: packed.View{Table: c.Table, State: head}, began: head.Version, task: new(Task)}
	layers, err := survey(ctx, r.view)
	var jobs []job
	if err == nil {
		jobs, err = r.plan(ctx, layers)
	}
	tasks := make([]Task, min(most, len(jobs)))
	for i := range tasks {
		tasks[i] = Task{head.Version, i, len(tasks)}
	}
	return CompactReport{Version: head.Version, Tasks: tasks}, c.Table.Explain(ctx, head.Version, err)
}

// Do does a task of a compactor with the same settings. Given an ID, a repeat does nothing.
func (c Compactor) Do(ctx context.Context, task Task, id string) (CompactReport, error) {
	if task.Index < 0 || task.Index >= task.Count {
		return CompactReport{}, errs.Invalid("a task's index is %d, but must be from 0 to below its count, %d", task.Index, task.Count)
	}
	head, err := c.Table.Head(ctx)
	if err != nil {
		return CompactReport{}, err
	}
	r := round{Compactor: c, began: task.Version, task: &task}
	r.change = chain.Change{ID: id, Digest: checksum.Of(fmt.Append(nil, task))}
	if entry, err := r.change.Done(c.Table.Source(ctx), head); err != nil {
		return CompactReport{}, err
	} else if entry != nil {
		return CompactReport{Version: entry.Rank.Version}, nil
	}
	r.id, r.started = c.Table.NewID()
	state, err := c.Table.At(ctx, head, task.Version)
	if err != nil {
		return CompactReport{}, err
	}
	r.view = packed.View{Table: c.Table, State: state}
	report := CompactReport{Version: head.Version}
	entry, err := r.run(ctx)
	if err == nil && entry != nil {
		report.add(entry, r.edit)
	}
	return report, c.Table.ExplainWrite(ctx, task.Version, r.started, err)
}
