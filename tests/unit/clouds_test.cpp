#include <gtest/gtest.h>

#include "gateway/credentials/aws_rules.h"
#include "planner/network/aws_profiles.h"

namespace hutch::gateway {
namespace {

struct AwsExample {
  std::string signature;
  std::string target = "/";
  NamedValues headers;
  std::string method = "GET";
  std::string body;
};

AwsRequest aws_request_of(const std::string& method, const std::string& target, NamedValues headers) {
  const size_t query = target.find('?');
  return {method, target.substr(0, query),
          parse_form(query == std::string::npos ? "" : target.substr(query + 1)).value(), std::move(headers)};
}

void expect_signatures(const std::vector<AwsExample>& examples, const std::string& host, const AwsScope& scope,
                       const AwsKeys& keys) {
  for (const auto& example : examples) {
    AwsRequest request = aws_request_of(example.method, example.target, example.headers);
    const std::string hash = sha256_in_hex(example.body);
    request.headers.insert(request.headers.end(), {{"x-amz-date", scope.time}, {"host", host}});
    if (scope.service == "s3" || !example.body.empty()) request.headers.emplace_back("x-amz-content-sha256", hash);
    const std::string value = aws_authorization(request, hash, scope, keys);
    EXPECT_EQ(value.substr(value.rfind('=') + 1), example.signature) << example.target;
  }
}

// The requests and signatures are from AWS's test suite: tests/aws-signing-test-suite/v4 in
// github.com/awslabs/aws-c-auth (Apache 2.0).
TEST(AwsSignature, MatchesAwssTestSuite) {
  const AwsScope scope{"service", "us-east-1", "20150830T123600Z"};
  const AwsKeys keys{"AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", ""};
  EXPECT_EQ(
      aws_authorization({"GET", "/", {}, {{"x-amz-date", scope.time}, {"host", "example.amazonaws.com"}}},
                        sha256_in_hex(""), scope, keys),
      "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, SignedHeaders=host;x-amz-date, "
      "Signature=5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31");
  expect_signatures(
      {{"c9d5ea9f3f72853aea855b47ea873832890dbdd183b4468f858259531a5138ea",
        "/",
        {{"my-header1", "value2"}, {"my-header1", "value2"}, {"my-header1", "value1"}}},
       {"acc3ed3afb60bb290fc8d2dd0098b9911fcaa05412b367055dee359757a9c736",
        "/",
        {{"my-header1", " value1"}, {"my-header2", R"( "a   b   c")"}}},
       {"371d3713e185cc334048618a97f809c9ffe339c62934c032af5a0e595648fcac",
        "/?Param-3=Value3&Param=Value2&%E1%88%B4=Value1"},
       {"b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500", "/?Param2=value2&Param1=value1"},
       {"07ec1639c89043aa0e3e2de82b96708f198cceab042d4a97044c66dd9f74e7f8",
        "/",
        {{"x-amz-security-token", "6e86291e8372ff2a2260956d9b8aae1d763fbf315fa00fa31553b73ebf194267"}}},
       {"8318018e0b0f223aa2bbf98705b62bb787dc9c0e678f255a891fd03141be5d85", "/ሴ"},
       {"652487583200325589f1fba4c7e578f72c47cb61beeca81406b39ddec1366741", "/example space/"},
       {"d3875051da38690788ef43de4db0d8f280229d82040bfac253562e56c3f20e0b",
        "/",
        {{"content-type", "application/x-www-form-urlencoded"}, {"content-length", "13"}},
        "POST",
        "Param1=value1"}},
      "example.amazonaws.com", scope, keys);
}

// The four examples of signing a single chunk in Amazon S3's API reference.
TEST(AwsSignature, MatchesS3sExamples) {
  expect_signatures(
      {{"f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41", "/test.txt", {{"range", "bytes=0-9"}}},
       {"98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd",
        "/test$file.text",
        {{"date", "Fri, 24 May 2013 00:00:00 GMT"}, {"x-amz-storage-class", "REDUCED_REDUNDANCY"}},
        "PUT",
        "Welcome to Amazon S3."},
       {"fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543", "/?lifecycle"},
       {"34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7", "/?max-keys=2&prefix=J"}},
      "examplebucket.s3.amazonaws.com", {"s3", "us-east-1", "20130524T000000Z"},
      {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", ""});
}

TEST(AwsSignature, RefusesBrokenEscapes) {
  for (const char* query : {"a=%", "a=%4", "%zz=b"}) EXPECT_FALSE(parse_form(query)) << query;
}

TEST(AwsRules, ARequestNamesOneListedAction) {
  plan::Relay relay{.cloud = {.service = "sts", .actions = {"Get*"}}};
  const auto passes = [&](const std::string& target, const NamedValues& headers, std::string_view body) {
    return !judge_for_aws(aws_request_of("POST", target, headers), body, relay);
  };
  const NamedValues::value_type form{"content-type", "application/x-www-form-urlencoded; charset=utf-8"};
  const NamedValues::value_type json{"content-type", "application/x-amz-json-1.0"};
  const NamedValues::value_type target{"x-amz-target", "Service_1.GetItem"};
  EXPECT_TRUE(passes("/", {form}, "Version=1&Action=GetItem"));
  EXPECT_TRUE(passes("/?Action=GetItem", {}, ""));
  EXPECT_TRUE(passes("/", {json, target}, R"({"a": "&Action=Delete"})"));
  for (const char* body : {"", "Action=Delete", "Action=GetItem&Action=Delete", "Action=GetItem;%41ction=Delete",
                           "Action=GetItem&operation=Delete", "Action=GetItem,Delete"})
    EXPECT_FALSE(passes("/", {form}, body)) << body;
  EXPECT_FALSE(passes("/?Action=GetItem", {form, {"content-encoding", "gzip"}}, "packed"));
  EXPECT_FALSE(passes("/", {form, {"content-encoding", "gzip"}}, "packed&Action=GetItem"));
  EXPECT_FALSE(passes("/", {form, target}, "{&Action=Delete"));
  EXPECT_FALSE(passes("/?Action=Delete", {json, target}, "{}"));
  EXPECT_FALSE(passes("/", {json, target, {"x-amz-target", "Service_1.Delete"}}, "{}"));
  EXPECT_FALSE(passes("/", {json, {"x-amz-target", "Service_1.Delete, Service_1.GetItem"}}, "{}"));

  relay.cloud.actions.clear();
  EXPECT_TRUE(passes("/model/m/invoke", {json}, R"({"a": "&Action=Delete"})"));
  EXPECT_FALSE(passes("/queue", {}, "Action=Delete"));
  EXPECT_FALSE(passes("/queue", {json, target}, "{}"));
  EXPECT_FALSE(passes("/", {form}, "packed"));
}

TEST(AwsRules, S3DoesOnlyWhatItsRoutesShow) {
  plan::Relay relay{
      .host = "s3.eu-west-1.amazonaws.com", .routes = {{"GET", "/shop/in/*"}}, .cloud = {.service = "s3"}};
  const auto passes = [&](const std::string& method, const std::string& target, const NamedValues& headers = {}) {
    return !judge_for_aws(aws_request_of(method, target, headers), "", relay);
  };
  const auto copies = [&](const std::string& source) {
    return passes("PUT", "/shop/a", {{"x-amz-copy-source", source}});
  };
  EXPECT_TRUE(passes("GET", "/shop?list-type=2&prefix=a&max-keys=1") &&
              passes("PUT", "/shop/a?partNumber=1&uploadId=u"));
  EXPECT_TRUE(passes("GET", "/shop/a?versionId=1") && passes("DELETE", "/shop/a"));
  EXPECT_FALSE(passes("DELETE", "/shop/a?versionId=1"));
  for (const char* target : {"/shop/a?acl", "/shop/?policy", "/shop/a?%61cl", "/shop/a?x-amz-acl=public-read"})
    EXPECT_FALSE(passes("PUT", target)) << target;
  EXPECT_FALSE(passes("PUT", "/shop/a", {{"x-amz-grant-read", "id=1"}}));
  EXPECT_TRUE(copies("shop/in/a%20b") && copies("/shop%2Fin/a?versionId=1"));
  for (const char* source :
       {"shop/private", "other/in/a", "shop/in/../private", "shop/in/%2e%2e/private", "shop/in/a?acl"})
    EXPECT_FALSE(copies(source)) << source;

  relay.host = "shop.s3.eu-west-1.amazonaws.com";
  relay.routes = {{"GET", "/*"}};
  EXPECT_TRUE(copies("shop/a"));
  EXPECT_FALSE(copies("shopping/a"));
  relay.cloud.actions = {"tagging"};
  EXPECT_TRUE(passes("PUT", "/a?tagging"));
}

TEST(AwsProfiles, AreReadAsPeopleSaveThem) {
  const std::string text =
      "\xEF\xBB\xBF[default]\r\nregion=us-east-1\r\n[profile \"my work\"] # Mine.\r\n; region = no\r\n"
      "  Region = eu-west-1 # Dublin\r\n  s3 =\r\n    region = nested\r\n[sso-session my work]\r\nregion = other\r\n[";
  EXPECT_EQ(planner::read_aws_profile(text, "default"), (planner::AwsProfile{{"region", "us-east-1"}}));
  EXPECT_EQ(planner::read_aws_profile(text, "my work"), (planner::AwsProfile{{"region", "eu-west-1"}, {"s3", ""}}));
  EXPECT_TRUE(planner::read_aws_profile(text, "other").empty());
}

}  // namespace
}  // namespace hutch::gateway
