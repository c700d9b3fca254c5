package lite

import (
	"context"
	"strings"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

// CreateReservation makes a pool of throughput in a region.
func (s *Service) CreateReservation(_ context.Context, req *pb.CreateReservationRequest) (*pb.Reservation, error) {
	b := s.broker.Load()
	b.admin.Lock()
	defer b.admin.Unlock()
	created, err := b.reservations.freeName(req.Parent, req.ReservationId)
	if err != nil {
		return nil, err
	}
	if created.isZone() {
		return nil, host.Invalid("a reservation lives in a region: write %s in place of the zone", created.region)
	}
	config := &pb.Reservation{Name: created.String(), ThroughputCapacity: req.Reservation.GetThroughputCapacity()}
	return config, b.saveReservation(config)
}

// UpdateReservation changes the number of units.
func (s *Service) UpdateReservation(_ context.Context, req *pb.UpdateReservationRequest) (*pb.Reservation, error) {
	b := s.broker.Load()
	b.admin.Lock()
	defer b.admin.Unlock()
	old, err := b.reservations.get(req.Reservation.GetName())
	if err != nil {
		return nil, err
	}
	config := proto.CloneOf(old)
	if err := applyMask(config, req.Reservation, req.UpdateMask, "throughput_capacity"); err != nil {
		return nil, err
	}
	return config, b.saveReservation(config)
}

func (b *broker) saveReservation(config *pb.Reservation) error {
	if config.ThroughputCapacity < 1 {
		return host.Invalid("throughput_capacity is %d: it must be at least 1", config.ThroughputCapacity)
	}
	if err := b.checkUnits(config, nil); err != nil {
		return err
	}
	return b.save(config, 0, 0, func() { b.reservations.put(config.Name, config) }, nil)
}

// DeleteReservation refuses one that a topic uses.
func (s *Service) DeleteReservation(_ context.Context, req *pb.DeleteReservationRequest) (*emptypb.Empty, error) {
	b := s.broker.Load()
	b.admin.Lock()
	defer b.admin.Unlock()
	config, err := b.reservations.get(req.Name)
	if err != nil {
		return nil, err
	}
	if users := len(b.topicsOn(config.Name)); users > 0 {
		return nil, status.Errorf(codes.FailedPrecondition, "%d topics use %s: delete or move them first", users, req.Name)
	}
	return &emptypb.Empty{}, b.commit(func(g *storage.Group) {
		stageRemoval(g, config.Name)
		g.OnCommit(func() { b.reservations.remove(config.Name) })
	})
}

// GetReservation returns a reservation's settings.
func (s *Service) GetReservation(_ context.Context, req *pb.GetReservationRequest) (*pb.Reservation, error) {
	return s.broker.Load().reservations.get(req.Name)
}

// ListReservations returns a page of a region's reservations, by name.
func (s *Service) ListReservations(_ context.Context, req *pb.ListReservationsRequest) (*pb.ListReservationsResponse, error) {
	page, token, err := s.broker.Load().reservations.list(req.Parent, req)
	return &pb.ListReservationsResponse{Reservations: page, NextPageToken: token}, err
}

// ListReservationTopics returns a page of the names of the topics that use a reservation.
func (s *Service) ListReservationTopics(
	_ context.Context, req *pb.ListReservationTopicsRequest,
) (*pb.ListReservationTopicsResponse, error) {
	b := s.broker.Load()
	config, err := b.reservations.get(req.Name)
	if err != nil {
		return nil, err
	}
	names, token, err := pageOf(b.topicsOn(config.Name), req)
	return &pb.ListReservationTopicsResponse{Topics: names, NextPageToken: token}, err
}

// topicsOn takes "" for the topics without a reservation.
func (b *broker) topicsOn(reservation string) map[string]*topic {
	return b.topics.matching(func(_ string, t *topic) bool {
		return t.config.Load().GetReservationConfig().GetThroughputReservation() == reservation
	})
}

// checkThroughputSource holds a new or changed topic against its reservation or its zone's quota.
// It rewrites the reservation's path with the project's number.
func (b *broker) checkThroughputSource(config *pb.Topic) error {
	at, err := parseName(config.Name, topicsCollection)
	if err != nil {
		return err
	}
	written := config.ReservationConfig.GetThroughputReservation()
	if written == "" && !at.isZone() {
		return host.Invalid("a regional topic needs a reservation: name one, or use a zone such as %s-a", at.region)
	}
	if written == "" {
		return b.checkZoneQuota(at.location, config)
	}
	reservation, err := b.reservations.get(written)
	if err != nil {
		return err
	}
	if region := (location{project: at.project, region: at.region}); !strings.HasPrefix(reservation.Name, region.String()+"/") {
		return host.Invalid("the reservation %s is not in the topic's project and region", written)
	}
	config.ReservationConfig.ThroughputReservation = reservation.Name
	return b.checkUnits(reservation, config)
}

// checkUnits counts changed, which may be nil, in place of the stored topic of its name.
func (b *broker) checkUnits(reservation *pb.Reservation, changed *pb.Topic) error {
	partitions := changed.GetPartitionConfig().GetCount()
	for name, t := range b.topicsOn(reservation.Name) {
		if name != changed.GetName() {
			partitions += t.partitionCount()
		}
	}
	if partitions > reservation.ThroughputCapacity {
		return status.Errorf(codes.FailedPrecondition, "%s would have %d units for %d partitions: it needs one for each",
			reservation.Name, reservation.ThroughputCapacity, partitions)
	}
	return nil
}

func (b *broker) checkZoneQuota(zone location, changed *pb.Topic) error {
	if !b.Faults.Switches().ProjectQuotas {
		return nil
	}
	var publish, subscribe int64
	add := func(config *pb.Topic_PartitionConfig) {
		publish += config.Count * int64(config.GetCapacity().PublishMibPerSec)
		subscribe += config.Count * int64(config.GetCapacity().SubscribeMibPerSec)
	}
	add(changed.PartitionConfig)
	for name, t := range b.topicsOn("") {
		if name != changed.Name && strings.HasPrefix(name, zone.String()+"/") {
			add(t.config.Load().PartitionConfig)
		}
	}
	if publish > zonePublishQuota || subscribe > zoneSubscribeQuota {
		return status.Errorf(codes.ResourceExhausted, "quota exceeded: the zone would have %d MiB/s to publish and %d to subscribe, "+
			"and allows %d and %d without a reservation", publish, subscribe, zonePublishQuota, zoneSubscribeQuota)
	}
	return nil
}
