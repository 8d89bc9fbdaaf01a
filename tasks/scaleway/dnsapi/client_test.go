package dnsapi

import (
	"errors"
	"testing"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
)

func TestTheReaderCannotWrite(t *testing.T) {
	c, err := New(Credentials{APIURL: "http://127.0.0.1:0", AccessKey: "SCWAAAAAAAAAAAAAAAAA",
		SecretKey: "11111111-1111-4111-8111-111111111111"})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.reader.UpdateDNSZoneRecords(&domain.UpdateDNSZoneRecordsRequest{
		DNSZone: "example.com",
	}); !errors.Is(err, errReadOnly) {
		t.Errorf("got %v", err)
	}
}
