package group

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/zkconsumer/zkconsumer/internal/kafka"
)

func TestLeaseLastsUntilItsLatestEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLease()
		defer l.End()
		l.Renew(time.Now().Add(2 * time.Second))
		l.Renew(time.Now().Add(time.Second))
		if time.Sleep(2*time.Second - 1); !l.Valid() {
			t.Error("the answer to an earlier request has shortened the lease")
		}
		if time.Sleep(time.Nanosecond); l.Valid() {
			t.Error("the lease is valid at its end")
		}
	})
}

func TestClaimsEndWithTheirLeaseAndNotWithEachOther(t *testing.T) {
	l := NewLease()
	first, second := NewClaim(l, kafka.TopicPartition{Partition: 0}, 0), NewClaim(l, kafka.TopicPartition{Partition: 1}, 0)
	if first.Lose(); !first.Lost() || second.Lost() {
		t.Errorf("after the first claim is lost, Lost gives %t and %t", first.Lost(), second.Lost())
	}
	if l.End(); !second.Lost() {
		t.Error("a claim has outlived its lease")
	}
}
