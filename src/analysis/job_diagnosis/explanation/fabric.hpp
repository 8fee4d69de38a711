#pragma once

#include "analysis/job_diagnosis/explanation/builder.hpp"

// Finds the fabric port behind a job's slow or stuck transfers, from findings since the time `since`. A port that is
// only paused, or only loses packets, is a victim: it is never escalated or marked as a suspect.
namespace gpuward::why {

struct FabricCause {
  const Finding* found;  // The finding on the port at fault.
  std::string text;
};

// Finds a pause storm on the job's nodes or, if the job's ports are being paused, a storm or deadlock elsewhere.
std::optional<FabricCause> find_pause_storm(const DiagnosisBuilder& builder, double since);
// Finds drops or losses on these ranks' nodes, traced to a QoS mismatch if possible; failing that, a slow receiver or a
// faulty link. If `ranks` is empty, it searches all the job's nodes.
std::optional<FabricCause> find_packet_loss(const DiagnosisBuilder& builder, std::span<const diagnosis::RankRef> ranks,
                                            double since);
// Finds a link of the scanned fabric that the job's routes cross, and that could have slowed or broken its transfers.
enum class Harm : uint8_t { Slows, Breaks };
std::optional<FabricCause> find_crossed_link(const DiagnosisBuilder& builder, Harm harm, double since);
// Looks for a storm and then for losses, for a job in which no rank stands out.
std::optional<FabricCause> find_fabric_cause(const DiagnosisBuilder& builder, double since);
// Adds the port as the culprit, with the rank that it serves if that is in `ranks`.
void blame_port(DiagnosisBuilder& builder, const FabricCause& cause, std::span<const diagnosis::RankRef> ranks,
                const std::string& state);
// Returns "the network pauses 6 of its ports", or "" if it pauses none.
std::string victims_text(const DiagnosisBuilder& builder, double since);
// "gpu5 mlx5_3/1 (leaf01 Ethernet7), which serves GPU 3"
std::string port_text(const Finding& found, bool with_switch_port = true);

}  // namespace gpuward::why
