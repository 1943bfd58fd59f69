package kafka

import "strconv"

// Code is the error code in a broker's answer. Every Code but NoError is an error.
type Code int16

// The codes that we act on, under Kafka's names.
const (
	UnknownServerError                 Code = -1
	NoError                            Code = 0
	OffsetOutOfRange                   Code = 1
	CorruptMessage                     Code = 2
	UnknownTopicOrPartition            Code = 3
	LeaderNotAvailable                 Code = 5
	NotLeader                          Code = 6
	RequestTimedOut                    Code = 7
	BrokerNotAvailable                 Code = 8
	ReplicaNotAvailable                Code = 9
	MessageTooLarge                    Code = 10
	OffsetMetadataTooLarge             Code = 12
	CoordinatorLoadInProgress          Code = 14
	CoordinatorNotAvailable            Code = 15
	NotCoordinator                     Code = 16
	InvalidTopic                       Code = 17
	RecordListTooLarge                 Code = 18
	IllegalGeneration                  Code = 22
	InconsistentGroupProtocol          Code = 23
	InvalidGroupID                     Code = 24
	UnknownMemberID                    Code = 25
	InvalidSessionTimeout              Code = 26
	RebalanceInProgress                Code = 27
	InvalidCommitOffsetSize            Code = 28
	TopicAuthorizationFailed           Code = 29
	GroupAuthorizationFailed           Code = 30
	ClusterAuthorizationFailed         Code = 31
	InvalidTimestamp                   Code = 32
	UnsupportedSASLMechanism           Code = 33
	IllegalSASLState                   Code = 34
	UnsupportedVersion                 Code = 35
	TopicAlreadyExists                 Code = 36
	InvalidPartitions                  Code = 37
	InvalidReplicationFactor           Code = 38
	InvalidConfig                      Code = 40
	NotController                      Code = 41
	InvalidRequest                     Code = 42
	UnsupportedForMessageFormat        Code = 43
	PolicyViolation                    Code = 44
	OutOfOrderSequenceNumber           Code = 45
	DuplicateSequenceNumber            Code = 46
	TransactionalIDAuthorizationFailed Code = 53
	KafkaStorageError                  Code = 56
	SASLAuthenticationFailed           Code = 58
	UnknownProducerID                  Code = 59
	NonEmptyGroup                      Code = 68
	GroupIDNotFound                    Code = 69
	FetchSessionIDNotFound             Code = 70
	InvalidFetchSessionEpoch           Code = 71
	ListenerNotFound                   Code = 72
	FencedLeaderEpoch                  Code = 74
	UnknownLeaderEpoch                 Code = 75
	UnsupportedCompressionType         Code = 76
	OffsetNotAvailable                 Code = 78
	MemberIDRequired                   Code = 79
	GroupMaxSizeReached                Code = 81
	FencedInstanceID                   Code = 82
	GroupSubscribedToTopic             Code = 86
	InvalidRecord                      Code = 87
	UnstableOffsetCommit               Code = 88
	UnknownTopicID                     Code = 100
	InconsistentTopicID                Code = 103
	FetchSessionTopicIDError           Code = 106
)

// codeTexts are worded as sarama words them, so that a code reads the same
// whether a consumer or a producer met it.
var codeTexts = map[Code]string{
	UnknownServerError:                 "Unexpected (unknown?) server error",
	OffsetOutOfRange:                   "The requested offset is outside the range of offsets maintained by the server for the given topic/partition",
	CorruptMessage:                     "Message contents does not match its CRC",
	UnknownTopicOrPartition:            "Request was for a topic or partition that does not exist on this broker",
	LeaderNotAvailable:                 "In the middle of a leadership election, there is currently no leader for this partition and hence it is unavailable for writes",
	NotLeader:                          "Tried to send a message to a replica that is not the leader for some partition. Your metadata is out of date",
	RequestTimedOut:                    "Request exceeded the user-specified time limit in the request",
	BrokerNotAvailable:                 "Broker not available. Not a client facing error, we should never receive this!!!",
	ReplicaNotAvailable:                "Replica information not available, one or more brokers are down",
	MessageTooLarge:                    "Message was too large, server rejected it to avoid allocation error",
	OffsetMetadataTooLarge:             "Specified a string larger than the configured maximum for offset metadata",
	CoordinatorLoadInProgress:          "The coordinator is still loading offsets and cannot currently process requests",
	CoordinatorNotAvailable:            "The coordinator is not available",
	NotCoordinator:                     "Request was for a consumer group that is not coordinated by this broker",
	InvalidTopic:                       "The request attempted to perform an operation on an invalid topic",
	IllegalGeneration:                  "The provided generation id is not the current generation",
	InconsistentGroupProtocol:          "The provider group protocol type is incompatible with the other members",
	InvalidGroupID:                     "The provided group id was empty",
	UnknownMemberID:                    "The provided member is not known in the current generation",
	InvalidSessionTimeout:              "The provided session timeout is outside the allowed range",
	RebalanceInProgress:                "A rebalance for the group is in progress. Please re-join the group",
	InvalidCommitOffsetSize:            "The provided commit metadata was too large",
	TopicAuthorizationFailed:           "The client is not authorized to access this topic",
	GroupAuthorizationFailed:           "The client is not authorized to access this group",
	ClusterAuthorizationFailed:         "The client is not authorized to send this request type",
	UnsupportedSASLMechanism:           "The broker does not support the requested SASL mechanism",
	IllegalSASLState:                   "Request is not valid given the current SASL state",
	UnsupportedVersion:                 "The version of API is not supported",
	TopicAlreadyExists:                 "Topic with this name already exists",
	NotController:                      "This is not the correct controller for this cluster",
	InvalidRequest:                     "This most likely occurs because of a request being malformed by the client library or the message was sent to an incompatible broker. See the broker logs for more details",
	UnsupportedForMessageFormat:        "The requested operation is not supported by the message format version",
	TransactionalIDAuthorizationFailed: "Transactional ID authorization failed",
	KafkaStorageError:                  "Disk error when trying to access log file on the disk",
	SASLAuthenticationFailed:           "SASL Authentication failed",
	NonEmptyGroup:                      "The group is not empty",
	GroupIDNotFound:                    "The group id does not exist",
	FetchSessionIDNotFound:             "The fetch session ID was not found",
	InvalidFetchSessionEpoch:           "The fetch session epoch is invalid",
	ListenerNotFound:                   "There is no listener on the leader broker that matches the listener on which metadata request was processed",
	FencedLeaderEpoch:                  "The leader epoch in the request is older than the epoch on the broker",
	UnknownLeaderEpoch:                 "The leader epoch in the request is newer than the epoch on the broker",
	UnsupportedCompressionType:         "The requesting client does not support the compression type of given partition",
	OffsetNotAvailable:                 "The leader high watermark has not caught up from a recent leader election so the offsets cannot be guaranteed to be monotonically increasing",
	MemberIDRequired:                   "The group member needs to have a valid member id before actually entering a consumer group",
	GroupMaxSizeReached:                "Consumer group The consumer group has reached its max size. already has the configured maximum number of members",
	FencedInstanceID:                   "The broker rejected this static consumer since another consumer with the same group.instance.id has registered with a different member.id",
	GroupSubscribedToTopic:             "Deleting offsets of a topic is forbidden while the consumer group is actively subscribed to it",
	UnstableOffsetCommit:               "There are unstable offsets that need to be cleared",
	UnknownTopicID:                     "This server does not host this topic ID",
	InconsistentTopicID:                "The log's topic ID did not match the topic ID in the request",
	FetchSessionTopicIDError:           "The fetch session encountered inconsistent topic ID usage",
	RecordListTooLarge:                 "the batch is larger than a log segment",
	InvalidTimestamp:                   "the message's timestamp is out of range",
	InvalidPartitions:                  "the number of partitions is invalid",
	InvalidReplicationFactor:           "the replication factor is invalid",
	InvalidConfig:                      "a setting is invalid",
	PolicyViolation:                    "the request breaks the cluster's policy",
	OutOfOrderSequenceNumber:           "the batch's sequence number is not the next",
	DuplicateSequenceNumber:            "the batch's sequence number has been used",
	UnknownProducerID:                  "the producer is not known",
	InvalidRecord:                      "a message has failed validation",
}

func (c Code) Error() string {
	if text, ok := codeTexts[c]; ok {
		return "kafka server: " + text
	}
	return "kafka server: error code " + strconv.Itoa(int(c))
}
