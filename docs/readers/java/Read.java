// mvn -q dependency:copy-dependencies && java -cp 'target/dependency/*' Read.java REDIS_URL USER
import com.google.gson.Gson;
import java.net.URI;
import java.util.List;
import redis.clients.jedis.JedisPooled;

public class Read {
    record Interest(String category, double score) {}

    record Profile(List<Interest> top) {}

    public static void main(String[] args) {
        try (var redis = new JedisPooled(URI.create(args[0]))) {
            String value = redis.get("interests:user:" + args[1]);
            if (value != null) {
                for (Interest interest : new Gson().fromJson(value, Profile.class).top()) {
                    System.out.println(interest.category() + " " + interest.score());
                }
            }
        }
    }
}
