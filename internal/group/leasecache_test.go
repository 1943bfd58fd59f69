package group

import (
	"testing"
	"time"
)

func TestLeaseCacheNeverOutlastsTheLease(t *testing.T) {
	var g LeaseCache
	l := NewLease()
	defer l.End()
	if g.Valid(l) {
		t.Fatal("valid before the first renewal")
	}
	l.Renew(time.Now().Add(2 * cacheMargin))
	for valid := true; valid; {
		valid = l.Valid()
		if g.Valid(l) && !valid {
			t.Fatal("valid after the lease had lapsed")
		}
	}

	l.Renew(time.Now().Add(time.Hour))
	other := NewLease()
	defer other.End()
	if renewed, stranger := g.Valid(l), g.Valid(other); !renewed || stranger {
		t.Errorf("the renewed lease is valid: %t; one that never was: %t", renewed, stranger)
	}
}

func TestLeaseCacheAsksTheClockNearTheEnd(t *testing.T) {
	var g LeaseCache
	l := NewLease()
	defer l.End()
	l.Renew(time.Now().Add(cacheMargin))
	if g.Valid(l); g.lease != nil {
		t.Error("the ticks vouch for a lease that may end before they are looked at again")
	}
}
