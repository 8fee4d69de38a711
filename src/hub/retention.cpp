#include "hub/retention.hpp"

#include "store/embedded_series.hpp"

namespace gpuward::hub {

void apply_retention(Context& context, double now) {
  const double samples_before = now - context.config.hub.sample_days * kDay;
  const double before = now - context.config.hub.history_days * kDay;
  store::expire_samples(context.database, samples_before);
  size_t unreadable = 0;
  context.database.write([&](store::Sqlite& sql) {
    sql.run("DELETE FROM jobs WHERE started < ?1 AND ended < ?1 AND is_final", before);
    sql.run("DELETE FROM findings WHERE closed < ?", before);
    sql.run("DELETE FROM actions WHERE time < ?", before);
    sql.run("DELETE FROM streams WHERE last_seen < ?", std::min(before, now - 90 * kDay));
    sql.run("DELETE FROM unreadable WHERE received < ?", samples_before);
    unreadable = static_cast<size_t>(*sql.number("SELECT count(*) FROM unreadable"));
  });
  context.fleet.set_problem("agents", unreadable == 0
                                          ? ""
                                          : counted(unreadable, "record") +
                                                " could not be read; if agents are newer than the hub, upgrade it");
}

}  // namespace gpuward::hub
