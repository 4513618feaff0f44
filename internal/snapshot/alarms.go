package snapshot

import (
	"slices"

	bolt "go.etcd.io/bbolt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"
)

// alarmBucket has one key for each member and kind of alarm.
const alarmBucket = "alarm"

// alarms returns the kinds of alarm that are raised in a database.
func alarms(tx *bolt.Tx) (kinds []pb.AlarmType) {
	bucket := tx.Bucket([]byte(alarmBucket))
	if bucket == nil {
		return nil
	}
	cursor := bucket.Cursor()
	for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
		var alarm pb.AlarmMember
		if proto.Unmarshal(key, &alarm) == nil && !slices.Contains(kinds, alarm.Alarm) {
			kinds = append(kinds, alarm.Alarm)
		}
	}
	return kinds
}
