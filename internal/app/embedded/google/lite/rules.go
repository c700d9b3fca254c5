package lite

import (
	"cmp"
	"math"
	"strings"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// Google's documented limits.
const (
	mib                      = 1 << 20
	minCapacity              = 4
	maxPublishCapacity       = 16
	maxSubscribeCapacity     = 32
	minStorage               = 30 << 30
	maxSubscriptionsPerTopic = 1000
	zonePublishQuota         = 64
	zoneSubscribeQuota       = 128
	maxBatchMessages         = 1000
	maxBatchBytes            = 3.5 * mib
	minMessageBytes          = 256
	eventTimeBytes           = 12
	clientIDBytes            = 16
)

// maxPartitions is this server's own limit. At Google only quotas bound the count.
const maxPartitions = 10_000

func checkRange(field string, value, least, most int64) error {
	if value < least || value > most {
		return host.Invalid("%s is %d: it must be from %d to %d", field, value, least, most)
	}
	return nil
}

func checkTopic(config *pb.Topic) error {
	capacity, retention := config.GetPartitionConfig().GetCapacity(), config.GetRetentionConfig()
	if size := retention.GetPerPartitionBytes(); size < minStorage {
		return host.Invalid("retention_config.per_partition_bytes is %d: it must be at least %d (30 GiB)", size, int64(minStorage))
	}
	if period := retention.GetPeriod(); period != nil && (!period.IsValid() || period.AsDuration() <= 0) {
		return host.Invalid("retention_config.period is %v: it must be positive, or unset for no limit", period.AsDuration())
	}
	return cmp.Or(
		checkRange("partition_config.count", config.GetPartitionConfig().GetCount(), 1, maxPartitions),
		checkRange("partition_config.capacity.publish_mib_per_sec",
			int64(capacity.GetPublishMibPerSec()), minCapacity, maxPublishCapacity),
		checkRange("partition_config.capacity.subscribe_mib_per_sec",
			int64(capacity.GetSubscribeMibPerSec()), minCapacity, maxSubscribeCapacity),
	)
}

func checkBatch(req *pb.MessagePublishRequest) error {
	size := 0
	for _, m := range req.Messages {
		if m.EventTime != nil && !m.EventTime.IsValid() {
			return host.Invalid("event_time must be in the years 1 to 9999")
		}
		size += proto.Size(m)
	}
	return cmp.Or(
		checkRange("the number of messages in a batch", int64(len(req.Messages)), 1, maxBatchMessages),
		checkRange("the size of a batch in bytes", int64(size), 0, maxBatchBytes),
		checkRange("first_sequence_number", req.FirstSequenceNumber, 0, math.MaxInt64-maxBatchMessages),
	)
}

func checkCursor(cursor *pb.Cursor) error {
	if cursor.GetOffset() < 0 {
		return host.Invalid("the offset is %d: it must not be negative", cursor.GetOffset())
	}
	return nil
}

// messageSize is what a message counts as in flow control, throughput, storage and statistics.
func messageSize(m *pb.PubSubMessage) int64 {
	size := len(m.Key) + len(m.Data)
	for key, values := range m.Attributes {
		size += len(key)
		for _, value := range values.GetValues() {
			size += max(len(value), 1) // Else empty values could make a message of any length count as small.
		}
	}
	if m.EventTime != nil {
		size += eventTimeBytes
	}
	return int64(max(size, minMessageBytes))
}

// applyMask copies the fields that the mask names, which must be among the changeable ones or hold some.
func applyMask(to, from proto.Message, mask *fieldmaskpb.FieldMask, changeable ...string) error {
	if len(mask.GetPaths()) == 0 {
		return host.Invalid("update_mask is empty: name some of %s", strings.Join(changeable, ", "))
	}
	for _, masked := range mask.GetPaths() {
		known := false
		for _, leaf := range changeable {
			if leaf == masked || strings.HasPrefix(leaf, masked+".") {
				copyField(to.ProtoReflect(), from.ProtoReflect(), leaf)
				known = true
			}
		}
		if !known {
			return host.Invalid("update_mask names %.100q: only %s can change", masked, strings.Join(changeable, ", "))
		}
	}
	return nil
}

func copyField(to, from protoreflect.Message, fieldPath string) {
	first, rest, nested := strings.Cut(fieldPath, ".")
	field := to.Descriptor().Fields().ByName(protoreflect.Name(first))
	switch {
	case nested:
		copyField(to.Mutable(field).Message(), from.Get(field).Message(), rest)
	case from.Has(field):
		to.Set(field, from.Get(field))
	default:
		to.Clear(field)
	}
}
