// go run . REDIS_URL USER
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/redis/go-redis/v9"
)

type profile struct {
	Top []struct {
		Category string  `json:"category"`
		Score    float64 `json:"score"`
	} `json:"top"`
}

func main() {
	options, err := redis.ParseURL(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	value, err := redis.NewClient(options).Get(context.Background(), "interests:user:"+os.Args[2]).Bytes()
	if errors.Is(err, redis.Nil) {
		return
	} else if err != nil {
		log.Fatal(err)
	}
	var user profile
	if err := json.Unmarshal(value, &user); err != nil {
		log.Fatal(err)
	}
	for _, interest := range user.Top {
		fmt.Println(interest.Category, interest.Score)
	}
}
