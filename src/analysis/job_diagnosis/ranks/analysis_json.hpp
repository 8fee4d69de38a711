#pragma once

#include "analysis/job_diagnosis/ranks/analysis.hpp"

// An analysis is stored with a running job's state, so its enumerations may only gain values at the end.
namespace gpuward::diagnosis {

void json_fields(RankRef& w, auto&& field) {
  field("rank", w.rank);
  field("node", w.node);
  field("pid", w.pid);
  field("gpu", w.gpu);
  field("where", w.where);
}

void json_fields(Root& r, auto&& field) {
  field("ending", r.ending);
  field("ranks", r.ranks);
  field("detail", r.detail);
  field("chain", r.chain);
}

void json_fields(Stall& s, auto&& field) {
  field("seconds", s.seconds);
  field("usual_s", s.usual_s);
  field("waiting", s.waiting);
  field("roots", s.roots);
}

void json_fields(Slowness& s, auto&& field) {
  field("pattern", s.pattern);
  field("ranks", s.ranks);
  field("slowdown", s.slowdown);
  field("seconds", s.seconds);
  field("persistence", s.persistence);
  field("wait_ratio", s.wait_ratio);
  field("peers_wait_ratio", s.peers_wait_ratio);
  field("cpu_wait_ratio", s.cpu_wait_ratio);
  field("detail", s.detail);
  field("signal", s.signal);
  field("is_upper_bound", s.is_upper_bound);
}

void json_fields(Analysis& a, auto&& field) {
  field("ranks", a.ranks);
  field("expected", a.expected);
  field("killed", a.killed);
  field("is_timed", a.is_timed);
  field("step_s", a.step_s);
  field("has_step_baseline", a.has_step_baseline);
  field("stall", a.stall);
  field("slowness", a.slowness);
  field("notes", a.notes);
  field("inconclusive", a.inconclusive);
  field("silent_mismatch", a.silent_mismatch);
}

}  // namespace gpuward::diagnosis
