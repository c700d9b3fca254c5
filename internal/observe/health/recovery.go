package health

import (
	"context"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// checkRecovery fails from when a restore is noticed until all is back, or has been given up.
func (c *Checker) checkRecovery(ctx context.Context) error {
	latest, err := c.config.Store.LatestBreak(ctx)
	switch losses := latest.LeftResources + latest.LostMessages; {
	case err != nil:
		return err
	case latest.Unrecovered > 0 || (latest.Restored && !latest.Surveyed):
		return pulsar.Refuse(pulsar.Unavailable, "The database was restored from a backup, or has failed over, and what it lacks is being recovered "+
			"from Google. Partitions left: %d. pulsub recover waits for that, and tells what holds it up", latest.Unrecovered)
	case losses > 0:
		return pulsar.Refuse(pulsar.Unavailable, "The recovery from a restore could not take everything back. Resources or runs of messages left: %d. "+
			"pulsub recover lists them, and with --accept-losses gives them up", losses)
	}
	return nil
}
