package storage

import (
	"errors"
	"slices"
	"time"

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

// clearAlarms edits a restored database. Its alarms name members that are gone, and would stop all writes.
func clearAlarms(database string) error {
	db, err := bolt.Open(database, 0o600, &bolt.Options{NoFreelistSync: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		if err := tx.DeleteBucket([]byte(alarmBucket)); err != nil {
			return err
		}
		_, err := tx.CreateBucket([]byte(alarmBucket))
		return err
	})
	return errors.Join(err, db.Close())
}
